#include "backends/opencl/codegen/formulas.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "backends/opencl/kernels/kernels.h"
#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"

namespace graphopt::opencl {
namespace {

// A kernel's arguments may take only 1024 bytes on some devices.
constexpr int kMaxOperands = 64;

// For each kind of operand; empty where there is none.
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
      {OpNamed("Expm1"), {"expm1($0)"}},
      {OpNamed("Log1p"), {"log1p($0)"}},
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

std::string_view CastFormula(DType from, DType to) {
  if (from == DType::kBool && to == DType::kBool) return "$0";
  if (from == DType::kBool) return IsFloat(to) ? "CONVERT(float, abs($0))" : "CONVERT(long, abs($0))";
  if (to == DType::kBool) return "$0 != 0";
  if (IsFloat(from) == IsFloat(to)) return "$0";
  if (IsFloat(to)) return "CONVERT(float, $0)";
  return to == DType::kUint64 ? "truncated_to_unsigned($0)" : "truncated($0)";
}

// An integer exponent must be exact as a float, since its last bit gives the sign.
bool SuitsPow(const Value* base, const Value* exponent) {
  if (ElementType(exponent) == DType::kBool) return false;
  if (IsFloat(ElementType(exponent)) || !IsFloat(ElementType(base)))
    return IsFloat(ElementType(base)) == IsFloat(ElementType(exponent));
  return exponent->constant() &&
         std::ranges::all_of(exponent->constant()->ToDoubles(), [](double y) { return std::abs(y) <= 0x1p24; });
}

}  // namespace

DType DataType(const Node& node) { return ElementType(node.operand(node.Is<ops::Where>() ? 1 : 0)); }

std::string_view VectorType(DType dtype) {
  if (dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBfloat16) return "Floats";
  if (dtype == DType::kBool) return "Ints";
  if (!IsInteger(dtype) || BitWidth(dtype) < 8) return "";
  return dtype == DType::kUint64 ? "Ulongs" : "Longs";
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
    if (!IsUnsigned(dtype)) return "$0 >> (UNSIGNED($1) < 64 ? $1 : 63)";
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
  return Formulas().contains(&node.op().def()) && node.num_operands() <= kMaxOperandsInFormula && HasKernel(node).ok();
}

bool IsRead(const Value* operand) { return operand && !(operand->constant() && CountOf(operand) == 1); }

}  // namespace graphopt::opencl
