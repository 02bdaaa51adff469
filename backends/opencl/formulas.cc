#include "backends/opencl/formulas.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "backends/opencl/kernels.h"
#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/lowering/fused_ops.h"

namespace graphopt::opencl {
namespace {

// A kernel's arguments may take only 1024 bytes on some devices.
constexpr int kMaxOperands = 64;
constexpr int kMaxOperandsInCluster = 3;

// In OpenCL C, for each kind of operand; empty where there is none. $0 is the first operand, and $alpha the attribute
// of that name. An op with any number of operands applies its formula from left to right.
struct Formula {
  std::string_view real;
  std::string_view integer;
  std::string_view truth;
};

const std::map<const OpDef*, Formula>& Formulas() {
  const auto either = [](std::string_view text) { return Formula{text, text}; };
  // clang-format off
  static const std::map<const OpDef*, Formula> kFormulas = {
      {OpNamed("Add"), {"$0 + $1", "UNSIGNED($0) + UNSIGNED($1)"}},
      {OpNamed("Sum"), {"$0 + $1", "UNSIGNED($0) + UNSIGNED($1)"}},
      {OpNamed("Mean"), {"$0 + $1"}},
      {OpNamed("Sub"), {"$0 - $1", "UNSIGNED($0) - UNSIGNED($1)"}},
      {OpNamed("Mul"), {"$0 * $1", "UNSIGNED($0) * UNSIGNED($1)"}},
      {OpNamed("Div"), {"$0 / $1", "IS_MINUS_ONE($1) ? -UNSIGNED($0) : UNSIGNED($0 / DIVISOR($1))"}},
      {OpNamed("Mod"), {"fmod($0, $1)", "$0 % DIVISOR($1)"}},
      {OpNamed("Pow"), {"pow($0, CONVERT(float, $1))", "integer_power(UNSIGNED($0), REINTERPRET(long, $1))"}},
      {OpNamed("Neg"), {"-$0", "-UNSIGNED($0)"}},
      {OpNamed("Abs"), {"fabs($0)", "abs($0)"}},
      {OpNamed("Sign"), {"$0 > 0 ? 1 : ($0 < 0 ? -1 : $0)", "($0 < 0) + REINTERPRET(long, abs($0 > 0))"}},
      {OpNamed("Max"), either("($0 != $0) || ($0 > $1) ? $0 : $1")},
      {OpNamed("Min"), either("($0 != $0) || ($0 < $1) ? $0 : $1")},
      {OpNamed("Clip"), either("$0")},
      {OpNamed("Cast"), {"$0", "$0", "$0"}},
      {OpNamed("Where"), {"$0 ? $1 : $2", "CONVERT(long, $0) ? $1 : $2", "$0 ? $1 : $2"}},

      {OpNamed("Reciprocal"), {"1 / $0"}},
      {OpNamed("Sqrt"), {"sqrt($0)"}},
      {OpNamed("Floor"), {"floor($0)"}},
      {OpNamed("Ceil"), {"ceil($0)"}},
      {OpNamed("Round"), {"rint($0)"}},
      {OpNamed("Exp"), {"exp($0)"}},
      {OpNamed("Log"), {"log($0)"}},
      {OpNamed("Erf"), {"erf($0)"}},
      {OpNamed("Sin"), {"sin_by_lane($0)"}},
      {OpNamed("Cos"), {"cos_by_lane($0)"}},
      {OpNamed("Tan"), {"tan_by_lane($0)"}},
      {OpNamed("Asin"), {"asin($0)"}},
      {OpNamed("Acos"), {"acos($0)"}},
      {OpNamed("Atan"), {"atan($0)"}},
      {OpNamed("Sinh"), {"sinh($0)"}},
      {OpNamed("Cosh"), {"cosh($0)"}},
      {OpNamed("Tanh"), {"tanh($0)"}},
      {OpNamed("Asinh"), {"asinh($0)"}},
      {OpNamed("Acosh"), {"acosh($0)"}},
      {OpNamed("Atanh"), {"atanh($0)"}},

      {OpNamed("Relu"), either("$0 <= 0 ? 0 : $0")},
      {OpNamed("PRelu"), {"$0 < 0 ? $0 * $1 : $0", "$0 < 0 ? UNSIGNED($0) * UNSIGNED($1) : UNSIGNED($0)"}},
      {OpNamed("LeakyRelu"), {"$0 < 0 ? $alpha * $0 : $0"}},
      {OpNamed("ThresholdedRelu"), {"$0 > $alpha ? $0 : 0"}},
      {OpNamed("Elu"), {"$0 < 0 ? $alpha * expm1($0) : $0"}},
      {OpNamed("Selu"), {"$gamma * ($0 < 0 ? $alpha * expm1($0) : $0)"}},
      {OpNamed("Celu"), {"$0 < 0 ? $alpha * expm1($0 / $alpha) : $0"}},
      {OpNamed("Sigmoid"), {"1 / (1 + exp(-$0))"}},
      {OpNamed("Swish"), {"$0 / (1 + exp(-$alpha * $0))"}},
      {OpNamed("HardSigmoid"), {"to_unit_range($alpha * $0 + $beta)"}},
      {OpNamed("HardSwish"), {"$0 * to_unit_range($0 / 6 + 0.5f)"}},
      {OpNamed("Gelu"), {"0.5f * $0 * (1 + erf($0 * M_SQRT1_2_F))"}},
      {OpNamed("Softplus"), {"log_one_plus_exp($0)"}},
      {OpNamed("Softsign"), {"$0 / (1 + fabs($0))"}},
      {OpNamed("Mish"), {"$0 * tanh(log_one_plus_exp($0))"}},
      {OpNamed("Shrink"), {"$0 < -$lambd ? $0 + $bias : ($0 > $lambd ? $0 - $bias : 0)"}},

      {OpNamed("Equal"), {"$0 == $1", "$0 == $1", "$0 == $1"}},
      {OpNamed("Less"), either("$0 < $1")},
      {OpNamed("LessOrEqual"), either("$0 <= $1")},
      {OpNamed("Greater"), either("$0 > $1")},
      {OpNamed("GreaterOrEqual"), either("$0 >= $1")},
      {OpNamed("IsNaN"), {"isnan($0)"}},
      {OpNamed("IsInf"), {"(($0 == INFINITY) & -$detect_positive) | (($0 == -INFINITY) & -$detect_negative)"}},
      {OpNamed("Not"), {.truth = "~$0"}},
      {OpNamed("And"), {.truth = "$0 & $1"}},
      {OpNamed("Or"), {.truth = "$0 | $1"}},
      {OpNamed("Xor"), {.truth = "$0 ^ $1"}},
      {OpNamed("BitwiseNot"), {.integer = "~$0"}},
      {OpNamed("BitwiseAnd"), {.integer = "$0 & $1"}},
      {OpNamed("BitwiseOr"), {.integer = "$0 | $1"}},
      {OpNamed("BitwiseXor"), {.integer = "$0 ^ $1"}},
      {OpNamed("BitShift"), {.integer = "UNSIGNED($1) < 64 ? UNSIGNED($0) << UNSIGNED($1) : 0"}},
  };
  // clang-format on
  return kFormulas;
}

DType ElementType(const Value* value) { return value->type().dtype; }
DType DataType(const Node& node) { return ElementType(node.operand(node.Is<ops::Where>() ? 1 : 0)); }

// As cl/elements.cl has it; empty for a type that is not there.
std::string_view VectorType(DType dtype) {
  if (dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBfloat16) return "Floats";
  if (dtype == DType::kBool) return "Ints";
  if (!IsInteger(dtype) || BitWidth(dtype) < 8) return "";
  return dtype == DType::kUint64 ? "Ulongs" : "Longs";
}

std::string_view StoredType(DType dtype) { return dtype == DType::kFloat32 ? "float" : BitsType(dtype); }

std::string_view CastFormula(DType from, DType to) {
  if (from == DType::kBool && to == DType::kBool) return "$0";
  if (from == DType::kBool) return IsFloat(to) ? "CONVERT(float, abs($0))" : "CONVERT(long, abs($0))";
  if (to == DType::kBool) return "$0 != 0";
  if (IsFloat(from) == IsFloat(to)) return "$0";
  if (IsFloat(to)) return "CONVERT(float, $0)";
  return to == DType::kUint64 ? "truncated_to_unsigned($0)" : "truncated($0)";
}

std::string_view FormulaOf(const Node& node) {
  const DType dtype = DataType(node);
  if (const auto* cast = node.As<ops::Cast>()) return CastFormula(dtype, cast->to);
  // (1 + tanh(z)) / 2 = 1 / (1 + exp(-2z))
  if (const auto* gelu = node.As<ops::Gelu>();
      gelu && gelu->approximate == ops::Gelu::Approximation::kTanh && IsFloat(dtype)) {
    return "$0 / (1 + exp(-M_SQRT2_F * M_2_SQRTPI_F * ($0 + 0.044715f * $0 * $0 * $0)))";
  }
  if (const auto* shift = node.As<ops::BitShift>();
      shift && shift->direction == ops::BitShift::Direction::kRight && IsInteger(dtype)) {
    return "UNSIGNED($1) < 64 ? UNSIGNED($0) >> UNSIGNED($1) : 0";
  }
  if (node.Is<ops::Pow>() && IsFloat(dtype) && !IsRead(node.operand(1))) {
    const double exponent = node.operand(1)->constant()->DoubleAt(0);
    if (exponent == 2) return "$0 * $0";
    if (exponent == 3) return "$0 * $0 * $0";
  }
  const Formula& formula = Formulas().at(&node.op().def());
  if (dtype == DType::kBool) return formula.truth;
  return IsFloat(dtype) ? formula.real : formula.integer;
}

// An integer exponent must be exact as a float, since its last bit gives the sign.
bool SuitsPow(const Value* base, const Value* exponent) {
  if (ElementType(exponent) == DType::kBool) return false;
  if (IsFloat(ElementType(exponent)) || !IsFloat(ElementType(base)))
    return IsFloat(ElementType(base)) == IsFloat(ElementType(exponent));
  return exponent->constant() &&
         std::ranges::all_of(exponent->constant()->ToDoubles(), [](double y) { return std::abs(y) <= 0x1p24; });
}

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
    for (int i = 0; i < kMaxOperandsInCluster; ++i) {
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
    if (dtype == DType::kBool && IsInteger(DataType(node))) result = absl::StrCat("CONVERT(int, ", result, ")");
    names_[node.result()] = dtype == DType::kBool ? Variable(dtype, result) : Rounded(dtype, result);
  }

  Translation translation_;
  std::map<const Value*, std::string> names_;
  int num_variables_ = 0;
  bool divides_ = false;
};

}  // namespace

std::vector<const OpDef*> OpsWithFormulas() {
  std::vector<const OpDef*> ops;
  for (const auto& [op, formula] : Formulas()) ops.push_back(op);
  return ops;
}

absl::Status HasFormula(const Node& node) {
  if (node.num_operands() > kMaxOperands) return Unsupported("it has more than ", kMaxOperands, " operands");
  Values values = node.results();
  values.insert(values.end(), node.operands().begin(), node.operands().end());
  for (const Value* value : values) {
    if (value && VectorType(ElementType(value)).empty())
      return Unsupported("there is no kernel for ", Name(ElementType(value)));
  }
  if (node.Is<ops::Pow>() && !SuitsPow(node.operand(0), node.operand(1))) {
    return Unsupported("there is no exact kernel for an exponent of ", Name(ElementType(node.operand(1))));
  }
  return FormulaOf(node).empty() ? Unsupported("there is no kernel for ", Name(DataType(node))) : absl::OkStatus();
}

bool CanJoinCluster(const Node& node) {
  return Formulas().contains(&node.op().def()) && node.num_operands() <= kMaxOperandsInCluster && HasKernel(node).ok();
}

bool IsRead(const Value* operand) { return operand && !(operand->constant() && CountOf(operand) == 1); }

Translation Translate(const Node& node) { return Translator().Run(node); }

}  // namespace graphopt::opencl
