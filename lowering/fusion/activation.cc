#include "lowering/fusion/activation.h"

#include "graphopt/ir/ops/elementwise.h"
#include "lowering/scalar/formulas.h"

namespace graphopt {

std::optional<Activation> Activation::Of(const Node& node) {
  // Arithmetic with a number is left to a cluster, where it costs nothing.
  if (!scalar::HasFormula(node) || (node.num_operands() > 1 && !node.Is<ops::Clip>())) return std::nullopt;
  if (node.result()->type().dtype != DType::kFloat32 || node.operand(0)->type().dtype != DType::kFloat32)
    return std::nullopt;
  Activation activation;
  activation.op_ = node.op();
  for (const Value* operand : node.operands().subspan(1)) {
    if (operand && (!operand->constant() || operand->constant()->num_elements() != 1)) return std::nullopt;
    activation.numbers_.push_back(operand ? std::optional<float>(operand->constant()->DoubleAt(0)) : std::nullopt);
  }
  return activation;
}

Value* Activation::Apply(Value* x, Builder& b) const {
  if (!op_) return x;
  Values operands = {x};
  for (const std::optional<float>& number : numbers_) operands.push_back(number ? b.ScalarLike(x, *number) : nullptr);
  return b.Add(*op_, std::move(operands));
}

scalar::Program Activation::ToProgram() const {
  if (!op_) return {{{scalar::Opcode::kInput}}, {0}};
  Graph graph;
  Builder b(graph);
  return scalar::ProgramOf(*Apply(graph.AddInput("x", {DType::kFloat32, Dims{}}), b)->producer());
}

void Activation::Fields(FieldVisitor& f, std::string_view name) const {
  if (!op_) return;
  std::string spelling(op_->name());
  for (const auto& [attribute, value] : op_->attributes()) {
    if (const auto* real = std::get_if<float>(&value))
      absl::StrAppend(&spelling, " ", attribute, "=", absl::HighPrecision(*real));
    if (const auto* whole = std::get_if<int64_t>(&value)) absl::StrAppend(&spelling, " ", attribute, "=", *whole);
    if (const auto* text = std::get_if<std::string>(&value)) absl::StrAppend(&spelling, " ", attribute, "=", *text);
  }
  for (const std::optional<float>& number : numbers_)
    spelling += number ? absl::StrCat(" ", absl::HighPrecision(*number)) : " none";
  f(name, spelling);
}

}  // namespace graphopt
