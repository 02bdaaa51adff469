// Folds the scale of one part of a Split into the weights before it, as for the queries of a packed projection. That
// replaces the other parts too, which a rule cannot do.
#include <cmath>

#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/passes/edit.h"
#include "passes/graph/builtin.h"
#include "passes/rules/arithmetic.h"
#include "passes/rules/layers/affine.h"

namespace graphopt {
namespace {

constexpr std::string_view kPartScalesName = "fold-part-scales";

struct ScaledPart {
  Value* part;
  double scale;
  // The nodes that rearrange the part before it is scaled. Their other operands are constants.
  std::vector<const Node*> moves;
};

std::optional<ScaledPart> FindScaledPart(const Node& node) {
  if (!node.Is<ops::Mul, ops::Div>() || !node.is_used() || node.num_operands() != 2) return std::nullopt;
  const int index = node.Is<ops::Mul>() && node.operand(0)->constant() ? 0 : 1;
  const Tensor* constant = node.operand(index)->constant();
  Value* value = node.operand(1 - index);
  if (!constant || !IsFloat(constant->dtype()) || !BroadcastsTo(constant->type(), value->type())) return std::nullopt;
  const double factor = constant->UniformValue().value_or(0);
  if (!std::isnormal(static_cast<float>(factor))) return std::nullopt;
  std::vector<const Node*> moves;
  for (; value->producer() && value->num_uses() == 1; value = value->producer()->operand(0)) {
    const Node& step = *value->producer();
    if (step.Is<ops::Split>()) return ScaledPart{value, node.Is<ops::Mul>() ? factor : 1 / factor, moves};
    if (!step.op().Has(kReshapes) && !step.Is<ops::Transpose>()) break;
    if (step.operand(1) && !step.operand(1)->constant()) break;
    moves.insert(moves.begin(), &step);
  }
  return std::nullopt;
}

// What the Split's data must be scaled by along its axis. Empty unless the sizes of the parts are static.
std::vector<double> ScalesAlongAxis(const ScaledPart& scaled) {
  const Node& split = *scaled.part->producer();
  const int64_t axis = split.As<ops::Split>()->axis;
  std::vector<double> scales;
  for (const Value* part : split.results()) {
    if (!part->type().is_ranked() || !part->type().dim(axis).is_static()) return {};
    scales.insert(scales.end(), part->type().dim(axis).value(), part == scaled.part ? scaled.scale : 1);
  }
  return scales;
}

absl::StatusOr<bool> FoldPartScale(const Node& product, const ScaledPart& scaled, Graph& graph, PassManager& manager) {
  Node& split = *scaled.part->producer();
  Value* data = split.operand(0);
  const int64_t axis = split.As<ops::Split>()->axis;
  if (!data->type().is_ranked() || !data->type().dim(axis).is_static()) return false;
  // No weights have more channels than this, so a huge axis costs no memory here.
  constexpr int64_t kMaxChannels = int64_t{1} << 20U;
  if (data->type().dim(axis).value() > kMaxChannels) return false;
  const std::vector<double> scales = ScalesAlongAxis(scaled);
  if (scales.empty()) return false;

  Edit edit(manager, graph, &split, kPartScalesName);
  Builder& b = edit.builder();
  Value* vector = b.Constant(Tensor::FromDoubles(Affine::DTypeFor(data), {std::ssize(scales)}, scales));
  const absl::StatusOr<Value*> folded = FoldIntoProducer({data, axis, vector}, manager.options().target, b);
  if (!folded.ok()) return false;
  const Values parts = b.AddNode({split.op(), {*folded, split.operand(1)}, split.num_results()});
  Value* moved = parts[scaled.part->index()];
  for (const Node* move : scaled.moves) {
    // The old operand may come after the Split.
    const Value* operand = move->operand(1);
    moved = b.Add(move->op(), moved, operand ? b.Constant(*operand->constant()) : nullptr);
  }
  Edit::Replacements replacements = {{product.result(), moved}};
  for (Value* part : split.results()) {
    if (part != scaled.part && part->num_uses() > 0) replacements.emplace_back(part, parts[part->index()]);
  }
  return edit.Commit(std::move(replacements));
}

absl::StatusOr<bool> FoldPartScales(Graph& graph, PassManager& manager) {
  bool changed = false;
  for (const Node& node : graph.nodes()) {
    const std::optional<ScaledPart> scaled = FindScaledPart(node);
    if (!scaled) continue;
    ABSL_ASSIGN_OR_RETURN(const bool folded, FoldPartScale(node, *scaled, graph, manager));
    changed |= folded;
  }
  return changed;
}

}  // namespace

Pass FoldPartScalesPass() {
  return {std::string(kPartScalesName), "Moves the scale of one part of a Split into the weights before it.",
          FoldPartScales};
}

}  // namespace graphopt
