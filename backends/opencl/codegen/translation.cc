#include "backends/opencl/codegen/translation.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "backends/opencl/codegen/formulas.h"
#include "backends/opencl/kernels/kernels.h"
#include "graphopt/ir/ops/elementwise.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::opencl {
namespace {

std::string_view StoredType(DType dtype) { return dtype == DType::kFloat32 ? "float" : BitsType(dtype); }

bool MayDivideByZero(const Node& node) {
  if (!node.Is<ops::Div, ops::Mod>() || IsFloat(DataType(node))) return false;
  const Tensor* divisor = node.operand(1)->constant();
  return !divisor || std::ranges::count(divisor->ToInts(), 0) > 0;
}

class Translator {
 public:
  Translation Run(const Node& node) && {
    const Graph* body = node.Is<Cluster>() ? &node.body(0) : nullptr;
    for (int i = 0; i < node.num_operands(); ++i) {
      if (IsRead(node.operand(i))) Read(body ? body->inputs()[i] : node.operand(i), i);
    }
    if (body) {
      for (const Node& member : body->nodes()) {
        if (!member.result()->constant()) Compute(member);
      }
    } else {
      Compute(node);
    }
    for (int i = 0; i < node.num_results(); ++i) Write(body ? body->outputs()[i] : node.result(), i);
    if (divides_) Declare("volatile global int* fault, int fault_code", Fault{"an integer is divided by zero"});
    return std::move(translation_);
  }

 private:
  void Declare(std::string_view declaration, Argument argument) {
    absl::StrAppend(&translation_.parameters, translation_.arguments.empty() ? "" : ", ", declaration);
    translation_.arguments.push_back(std::move(argument));
  }

  std::string Parameter(std::string_view type, Argument argument) {
    std::string name = absl::StrCat("p", translation_.arguments.size());
    Declare(absl::StrCat(type, " ", name), std::move(argument));
    return name;
  }

  std::string Variable(DType dtype, std::string_view expression) {
    std::string name = absl::StrCat("v", num_variables_++);
    absl::SubstituteAndAppend(&translation_.statements, "const $0 $1 = $2; ", VectorType(dtype), name, expression);
    return name;
  }

  // The value as a tensor of `dtype` would hold it.
  std::string Rounded(DType dtype, std::string_view expression) {
    return Variable(dtype, absl::Substitute("DECODE_$0(ENCODE_$0($1))", Name(dtype), expression));
  }

  void Read(const Value* value, int operand) {
    const DType dtype = ElementType(value);
    const std::string from = Parameter(absl::StrCat("global const ", StoredType(dtype), "*"), Operand{operand});
    names_[value] =
        Variable(dtype, absl::Substitute("DECODE_$0(READ($1, $2, $3))", Name(dtype), StoredType(dtype), from, operand));
  }

  void Write(const Value* value, int result) {
    const DType dtype = ElementType(value);
    const std::string to = Parameter(absl::StrCat("global ", StoredType(dtype), "*"), Result{result});
    absl::SubstituteAndAppend(&translation_.statements, "WRITE($0, $1, ENCODE_$2($3)); ", StoredType(dtype), to,
                              Name(dtype), names_.at(value));
  }

  std::string Number(const Tensor& tensor) {
    if (IsFloat(tensor.dtype())) return Parameter("float", static_cast<float>(tensor.DoubleAt(0)));
    if (tensor.dtype() == DType::kBool) return Parameter("int", -tensor.IntAt(0));
    const auto bits = static_cast<uint64_t>(tensor.IntAt(0));
    const std::string high = Parameter("int", bits >> 32U);
    return absl::Substitute("upsample($0, as_uint($1))", high, Parameter("int", bits));
  }

  std::string NameOf(const Value* value) {
    std::string& name = names_[value];
    const DType dtype = ElementType(value);
    if (name.empty())
      name = Variable(dtype, absl::Substitute("($0)($1)", VectorType(dtype), Number(*value->constant())));
    return name;
  }

  // With the operands and the attributes of `node` in their places.
  std::string Filled(std::string_view formula, const Node& node) {
    std::vector<std::pair<std::string, std::string>> fillings;
    for (int i = 0; i < kMaxOperandsInFormula; ++i) {
      const std::string place = absl::StrCat("$", i);
      if (absl::StrContains(formula, place)) fillings.emplace_back(place, NameOf(node.operand(i)));
    }
    for (const auto& [name, value] : node.op().attributes()) {
      if (!absl::StrContains(formula, "$" + name)) continue;
      const auto* real = std::get_if<float>(&value);
      fillings.emplace_back("$" + name, real ? Parameter("float", *real) : Parameter("int", std::get<int64_t>(value)));
    }
    return absl::StrReplaceAll(formula, fillings);
  }

  void Compute(const Node& node) {
    const DType dtype = ElementType(node.result());
    std::string result;
    // Makes `result` the formula of itself and a further operand.
    const auto combine = [&](std::string_view formula, int operand) {
      if (!node.operand(operand)) return;
      const std::string expression = absl::Substitute(formula, result, NameOf(node.operand(operand)));
      result = IsFloat(dtype) ? Variable(dtype, expression) : Rounded(dtype, expression);
    };
    if (node.Is<ops::Sum, ops::Mean, ops::Max, ops::Min>()) {
      result = NameOf(node.operand(0));
      for (int i = 1; i < node.num_operands(); ++i) combine(FormulaOf(node), i);
      if (node.Is<ops::Mean>()) absl::StrAppend(&result, " / ", node.num_operands());
    } else {
      result = Filled(FormulaOf(node), node);
    }
    if (node.Is<ops::Clip>()) {
      if (IsFloat(dtype) && !node.operand(1))
        result = Variable(dtype, absl::Substitute("$0 < -FLT_MAX ? -FLT_MAX : $0", result));
      combine("$0 < $1 ? $1 : $0", 1);
      if (IsFloat(dtype) && !node.operand(2))
        result = Variable(dtype, absl::Substitute("$0 > FLT_MAX ? FLT_MAX : $0", result));
      combine("$0 > $1 ? $1 : $0", 2);
    } else if (const auto* mod = node.As<ops::Mod>(); mod && !mod->fmod) {
      result = Variable(dtype, result);
      combine("($0 != 0) && (($0 > 0) != ($1 > 0)) ? $0 + $1 : $0", 1);
      if (IsFloat(dtype)) combine("copysign($0, $1)", 1);
    }
    if (MayDivideByZero(node)) {
      const std::string check = Filled("CHECK_DIVISOR($1); ", node);
      translation_.statements += check;
      divides_ = true;
    }
    // A comparison is as wide as its operands.
    if (dtype == DType::kBool && IsInteger(DataType(node))) result = absl::StrCat("CONVERT(int, ", result, ")");
    names_[node.result()] = dtype == DType::kBool ? Variable(dtype, result) : Rounded(dtype, result);
  }

  Translation translation_;
  std::map<const Value*, std::string> names_;
  int num_variables_ = 0;
  bool divides_ = false;
};

}  // namespace

Translation Translate(const Node& node) { return Translator().Run(node); }

}  // namespace graphopt::opencl
