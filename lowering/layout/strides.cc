#include "lowering/layout/strides.h"

#include <algorithm>
#include <ranges>

#include "graphopt/ir/ops/slicing.h"
#include "graphopt/lowering/layouts.h"
#include "ir/ops/common/along_axis.h"

namespace graphopt {
namespace {

// Of `parts`, which follow each other along `axis` of `whole`, places those that are `chosen` within it.
bool PlaceWithin(Graph& graph, const Value& whole, int64_t axis, absl::Span<Value* const> parts,
                 absl::FunctionRef<bool(const Value*)> chosen) {
  const auto has_fixed_place = [&](const Value* part) {
    return part->type().dim(axis).is_static() &&
           WithoutAxis(part->type().dims(), axis) == WithoutAxis(whole.type().dims(), axis);
  };
  if (!whole.type().dim(axis).is_static() || !std::ranges::all_of(parts, has_fixed_place)) return false;
  Dims strides(whole.type().rank());
  Dim stride = 1;
  for (const int64_t inner : AxisOrder(whole) | std::views::reverse) {
    strides[inner] = std::exchange(stride, stride * whole.type().dim(inner));
  }
  bool changed = false;
  Dim start = 0;
  for (Value* part : parts) {
    if (chosen(part)) {
      graph.SetStridedLayout(part, {strides, start * strides[axis]});
      changed = true;
    }
    start = start + part->type().dim(axis);
  }
  return changed;
}

}  // namespace

Pass ConcatInPlacePass(TakesPartOf takes_part) {
  return {"concat-in-place", "Has the producers of a Concat's operands write into its result.",
          [takes_part = std::move(takes_part)](Graph& graph, PassManager& /*manager*/) {
            bool changed = false;
            for (const Node& node : graph.nodes()) {
              const auto* concat = node.As<ops::Concat>();
              if (!concat || graph.is_body()) continue;
              changed |= PlaceWithin(graph, *node.result(), concat->axis, node.operands(), [&](const Value* part) {
                return part->producer() && part->num_uses() == 1 && takes_part(*part->producer(), *part, concat->axis);
              });
            }
            return changed;
          }};
}

Pass SplitInPlacePass(TakesPartOf takes_part) {
  return {"attend-in-place",
          "Has attention read queries, keys and values where one product has left them side by side.",
          [takes_part = std::move(takes_part)](Graph& graph, PassManager& /*manager*/) {
            bool changed = false;
            for (const Node& node : graph.nodes()) {
              const auto* split = node.As<ops::Split>();
              if (!split || graph.is_body() || !node.is_used()) continue;
              const auto is_read_in_place = [&](const Value* part) {
                return std::ranges::all_of(part->uses(),
                                           [&](const Use& use) { return takes_part(use.user(), *part, split->axis); });
              };
              if (!std::ranges::all_of(node.results(), is_read_in_place)) continue;
              changed |=
                  PlaceWithin(graph, *node.operand(0), split->axis, node.results(), [](const Value*) { return true; });
            }
            return changed;
          }};
}

}  // namespace graphopt
