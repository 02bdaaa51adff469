#include "backends/opencl/codegen/integer_formulas.h"

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "ir/support/hash_map.h"

namespace graphopt::opencl {
namespace {

const HashMap<OpId, std::string_view>& Formulas() {
  static const HashMap<OpId, std::string_view> kFormulas = {
      {kOpId<ops::Add>, "UNSIGNED($0) + UNSIGNED($1)"},
      {kOpId<ops::Sum>, "UNSIGNED($0) + UNSIGNED($1)"},
      {kOpId<ops::Sub>, "UNSIGNED($0) - UNSIGNED($1)"},
      {kOpId<ops::Mul>, "UNSIGNED($0) * UNSIGNED($1)"},
      {kOpId<ops::Div>, "IS_MINUS_ONE($1) ? -UNSIGNED($0) : UNSIGNED($0 / DIVISOR($1))"},
      {kOpId<ops::Mod>, "$0 % DIVISOR($1)"},
      {kOpId<ops::Pow>, "integer_power(UNSIGNED($0), REINTERPRET(long, $1))"},
      {kOpId<ops::Neg>, "-UNSIGNED($0)"},
      {kOpId<ops::Abs>, "abs($0)"},
      {kOpId<ops::Sign>, "($0 < 0) + REINTERPRET(long, abs($0 > 0))"},
      {kOpId<ops::Max>, "$0 > $1 ? $0 : $1"},
      {kOpId<ops::Min>, "$0 < $1 ? $0 : $1"},
      {kOpId<ops::Clip>, "$0"},
      {kOpId<ops::Where>, "CONVERT(long, $0) ? $1 : $2"},
      {kOpId<ops::Relu>, "$0 <= 0 ? 0 : $0"},
      {kOpId<ops::PRelu>, "$0 < 0 ? UNSIGNED($0) * UNSIGNED($1) : UNSIGNED($0)"},
      {kOpId<ops::Equal>, "$0 == $1"},
      {kOpId<ops::Less>, "$0 < $1"},
      {kOpId<ops::LessOrEqual>, "$0 <= $1"},
      {kOpId<ops::Greater>, "$0 > $1"},
      {kOpId<ops::GreaterOrEqual>, "$0 >= $1"},
      {kOpId<ops::BitwiseNot>, "~$0"},
      {kOpId<ops::BitwiseAnd>, "$0 & $1"},
      {kOpId<ops::BitwiseOr>, "$0 | $1"},
      {kOpId<ops::BitwiseXor>, "$0 ^ $1"},
      {kOpId<ops::BitShift>, "UNSIGNED($1) < 64 ? UNSIGNED($0) << UNSIGNED($1) : 0"},
  };
  return kFormulas;
}

std::string_view CastFormula(DType from, DType to) {
  if (from == DType::kBool && to == DType::kBool) return "$0";
  if (from == DType::kBool) return IsFloat(to) ? "CONVERT(float, abs($0))" : "CONVERT(long, abs($0))";
  if (to == DType::kBool) return IsFloat(from) ? "~COMPARE($0, ==, (Floats)0)" : "$0 != 0";
  if (IsFloat(from) == IsFloat(to)) return "$0";
  if (IsFloat(to)) return "CONVERT(float, $0)";
  return to == DType::kUint64 ? "truncated_to_unsigned($0)" : "truncated($0)";
}

}  // namespace

DType DataType(const Node& node) { return ElementType(node.operand(node.Is<ops::Where>() ? 1 : 0)); }

std::vector<OpId> OpsWithIntegerFormulas() {
  std::vector<OpId> ops = Ops<ops::Cast>();
  for (const auto& [op, formula] : Formulas()) ops.push_back(op);
  return ops;
}

std::string_view IntegerFormulaOf(const Node& node) {
  if (const auto* cast = node.As<ops::Cast>()) return CastFormula(DataType(node), cast->to);
  const auto found = Formulas().find(node.op().id());
  if (found == Formulas().end() || !IsInteger(DataType(node))) return "";
  if (node.Is<ops::Pow>() && !IsInteger(ElementType(node.operand(1)))) return "";
  if (const auto* shift = node.As<ops::BitShift>(); shift && shift->direction == ops::BitShift::Direction::kRight) {
    if (!IsUnsigned(DataType(node))) return "$0 >> (UNSIGNED($1) < 64 ? $1 : 63)";
    return "UNSIGNED($1) < 64 ? UNSIGNED($0) >> UNSIGNED($1) : 0";
  }
  return found->second;
}

}  // namespace graphopt::opencl
