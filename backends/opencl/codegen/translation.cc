#include "backends/opencl/codegen/translation.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "backends/opencl/codegen/integer_formulas.h"
#include "backends/opencl/codegen/scalar_code.h"
#include "backends/opencl/kernels/kernels.h"
#include "graphopt/ir/ops/elementwise.h"
#include "lowering/fusion/fused_ops.h"
#include "lowering/scalar/formulas.h"

namespace graphopt::opencl {
namespace {

// A kernel's arguments may take only 1024 bytes on some devices.
constexpr int kMaxOperands = 64;

// As elements.cl has it; empty for a type that is not there.
std::string_view VectorType(DType dtype) {
  if (dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBfloat16) return "Floats";
  if (dtype == DType::kBool) return "Ints";
  if (!IsInteger(dtype) || BitWidth(dtype) < 8) return "";
  return dtype == DType::kUint64 ? "Ulongs" : "Longs";
}

std::string_view StoredType(DType dtype) { return dtype == DType::kFloat32 ? "float" : BitsType(dtype); }

bool MayDivideByZero(const Node& node) {
  if (!node.Is<ops::Div, ops::Mod>()) return false;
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

  // With the operands of `node` in their places.
  std::string Filled(std::string_view formula, const Node& node) {
    std::vector<std::pair<std::string, std::string>> fillings;
    for (int i = 0; i < kMaxOperandsInFormula; ++i) {
      const std::string place = absl::StrCat("$", i);
      if (absl::StrContains(formula, place)) fillings.emplace_back(place, NameOf(node.operand(i)));
    }
    return absl::StrReplaceAll(formula, fillings);
  }

  // Constant operands are inputs too, so that nodes which differ only in those share one kernel.
  std::string ComputeOnFloats(const Node& node) {
    scalar::Program program;
    std::vector<std::string> inputs;
    HashMap<const Value*, uint32_t> indices;
    const scalar::Term result = scalar::FormulaOf(node, [&](const Value* value) {
      const auto [found, is_new] = indices.try_emplace(value, inputs.size());
      const DType dtype = ElementType(value);
      const std::string_view as_floats =
          IsFloat(dtype) ? "$0" : (IsInteger(dtype) ? "CONVERT(float, $0)" : "OF_BITS($0)");
      if (is_new) inputs.push_back(absl::Substitute(as_floats, NameOf(value)));
      return scalar::Term::Input(program, found->second);
    });
    program.outputs = {result.PositionIn(program)};
    const std::string name = absl::StrCat("v", num_variables_++);
    absl::StrAppend(&translation_.statements, "Floats ", name, "; ", ScalarCode(program, inputs, {name}));
    return ElementType(node.result()) == DType::kBool ? absl::StrCat("BITS(", name, ")") : name;
  }

  std::string ComputeOnIntegers(const Node& node) {
    const DType dtype = ElementType(node.result());
    std::string result;
    // Makes `result` the formula of itself and a further operand.
    const auto combine = [&](std::string_view formula, int operand) {
      if (node.operand(operand))
        result = Rounded(dtype, absl::Substitute(formula, result, NameOf(node.operand(operand))));
    };
    if (node.Is<ops::Sum, ops::Max, ops::Min>()) {
      result = NameOf(node.operand(0));
      for (int i = 1; i < node.num_operands(); ++i) combine(IntegerFormulaOf(node), i);
    } else {
      result = Filled(IntegerFormulaOf(node), node);
    }
    if (node.Is<ops::Clip>()) {
      combine("$0 < $1 ? $1 : $0", 1);
      combine("$0 > $1 ? $1 : $0", 2);
    } else if (const auto* mod = node.As<ops::Mod>(); mod && !mod->fmod) {
      result = Variable(dtype, result);
      combine("($0 != 0) && (($0 > 0) != ($1 > 0)) ? $0 + $1 : $0", 1);
    }
    if (MayDivideByZero(node)) {
      const std::string check = Filled("CHECK_DIVISOR($1); ", node);
      translation_.statements += check;
      divides_ = true;
    }
    // A comparison is as wide as its operands.
    return dtype == DType::kBool && IsInteger(DataType(node)) ? absl::StrCat("CONVERT(int, ", result, ")") : result;
  }

  void Compute(const Node& node) {
    const DType dtype = ElementType(node.result());
    const std::string result = IntegerFormulaOf(node).empty() ? ComputeOnFloats(node) : ComputeOnIntegers(node);
    names_[node.result()] = dtype == DType::kBool ? Variable(dtype, result) : Rounded(dtype, result);
  }

  Translation translation_;
  std::map<const Value*, std::string> names_;
  int num_variables_ = 0;
  bool divides_ = false;
};

}  // namespace

absl::Status HasTranslation(const Node& node) {
  if (node.num_operands() > kMaxOperands) return Unsupported("it has more than ", kMaxOperands, " operands");
  Values values = node.results();
  values.insert(values.end(), node.operands().begin(), node.operands().end());
  for (const Value* value : values) {
    if (value && VectorType(ElementType(value)).empty())
      return Unsupported("there is no kernel for ", Name(ElementType(value)));
  }
  if (scalar::HasFormula(node) || !IntegerFormulaOf(node).empty()) return absl::OkStatus();
  if (node.Is<ops::Pow>())
    return Unsupported("there is no exact kernel for an exponent of ", Name(ElementType(node.operand(1))));
  return Unsupported("there is no kernel for ", Name(DataType(node)));
}

bool CanJoinCluster(const Node& node) {
  return node.op().Has(kElementwise) && node.num_operands() <= kMaxOperandsInFormula && HasKernel(node).ok() &&
         HasTranslation(node).ok();
}

bool IsRead(const Value* operand) { return operand && !(operand->constant() && CountOf(operand) == 1); }

Translation Translate(const Node& node) { return Translator().Run(node); }

}  // namespace graphopt::opencl
