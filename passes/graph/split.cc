// Finds the Slices and Gathers that between them cut a tensor into parts, and makes them one Split.
#include <map>

#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/graph/only_user.h"
#include "ir/ops/common/axes.h"
#include "ir/support/hash_map.h"
#include "passes/algebra/axis_range.h"
#include "passes/algebra/reshaping.h"
#include "passes/graph/builtin.h"
#include "passes/rewrite/savings.h"

namespace graphopt {
namespace {

constexpr std::string_view kSplitName = "form-splits";

// Values that are, in this order, all of one axis of a tensor.
struct Partition {
  int64_t axis;
  Values parts;
  Sizes lengths;
};

std::vector<Partition> PartitionsOf(const Value& whole) {
  // By axis, then by start.
  std::map<int64_t, std::map<int64_t, std::pair<Value*, int64_t>>> ranges;
  for (const Use& use : whole.uses()) {
    if (use.index() != 0 || !use.user().op().Has(kMovesFirstOperand)) continue;
    for (Value* result : use.user().results()) {
      const std::optional<AxisRange> range = result->num_uses() > 0 ? RangeOf(*result) : std::nullopt;
      if (!range || !range->start.is_static() || !range->length.is_static() || range->length == 0) continue;
      auto& longest = ranges[range->axis][range->start.value()];
      if (range->length.value() > longest.second) longest = {result, range->length.value()};
    }
  }
  std::vector<Partition> partitions;
  for (const auto& [axis, by_start] : ranges) {
    Partition partition{axis};
    int64_t end = 0;
    for (; by_start.contains(end); end += partition.lengths.back()) {
      partition.parts.push_back(by_start.at(end).first);
      partition.lengths.push_back(by_start.at(end).second);
    }
    if (partition.parts.size() > 1 && whole.type().dim(axis) == end) partitions.push_back(std::move(partition));
  }
  return partitions;
}

// Each of these builds the parts, perhaps in other shapes, or gives none.

Values SplitAsItIs(Value* whole, const Partition& partition, Builder& b) {
  return b.AddNode(
      {ops::Split{partition.axis}, {whole, b.Ints(partition.lengths)}, static_cast<int>(partition.parts.size())});
}

// Attention reshapes to [..., 3, heads, size], transposes, and takes the 3 apart. With [..., 3 * heads, size] instead,
// no part is left with an axis to remove.
Values SplitWithNextAxis(Value* whole, const Partition& partition, Builder& b) {
  const auto* transpose = whole->ProducedBy<ops::Transpose>();
  const int64_t count = std::ssize(partition.parts);
  if (!transpose || whole->type().dim(partition.axis) != count) return {};
  const Value* stacked = whole->producer()->operand(0);
  const int64_t outer = transpose->perm[partition.axis];
  Dims dims = stacked->type().dims();
  if (!stacked->ProducedBy<ops::Reshape>() || outer + 1 == std::ssize(dims) || !dims[outer + 1].is_static()) return {};

  const int64_t length = dims[outer + 1].value();
  dims[outer] = count * length;
  dims.erase(dims.begin() + outer + 1);
  Sizes permutation = transpose->perm;
  std::erase(permutation, outer);
  for (int64_t& axis : permutation) axis -= axis > outer ? 1 : 0;
  Value* merged = BuildReshape(b, stacked->producer()->operand(0), dims, NonZeroDims(*stacked->producer()));
  if (!merged) return {};
  return b.AddNode({ops::Split{Inverse(permutation)[outer]},
                    {b.Add(ops::Transpose{permutation}, merged), b.Ints(Sizes(count, length))},
                    static_cast<int>(count)});
}

// `part`, or the reshape that alone reads it.
Value* AsItIsUsed(Value* part) {
  const Node* user = OnlyUser(part);
  const bool is_reshaped = user && user->op().Has(kReshapes) && user->operand(0) == part && user->is_used() &&
                           user->result()->type().is_ranked();
  return is_reshaped ? user->result() : part;
}

// Returns whether it made one, and then adds the nodes that are gone to `erased`.
absl::StatusOr<bool> FormSplit(Value* whole, Graph& graph, PassManager& manager, HashSet<uint64_t>& erased) {
  for (const Partition& partition : PartitionsOf(*whole)) {
    for (const auto split : {SplitWithNextAxis, SplitAsItIs}) {
      Edit edit(manager, graph, whole->producer() ? whole->producer()->next() : graph.first(), kSplitName);
      Builder& b = edit.builder();
      const Values parts = split(whole, partition, b);
      Edit::Replacements replacements;
      for (size_t i = 0; i < parts.size(); ++i) {
        for (Value* old_value : {AsItIsUsed(partition.parts[i]), partition.parts[i]}) {
          Value* new_value = BuildReshape(b, parts[i], old_value->type().dims());
          if (!new_value) continue;
          replacements.emplace_back(old_value, new_value);
          break;
        }
      }
      if (replacements.size() != partition.parts.size() || SavingsOf(b, replacements).nodes <= 0) continue;
      ABSL_ASSIGN_OR_RETURN(const bool applied, edit.Commit(std::move(replacements)));
      erased.insert(edit.erased().begin(), edit.erased().end());
      if (applied) return true;
    }
  }
  return false;
}

absl::StatusOr<bool> FormSplits(Graph& graph, PassManager& manager) {
  // With the id of its producer, since a value may be gone by the time that its turn comes.
  std::vector<std::pair<Value*, uint64_t>> values;
  for (Value* input : graph.inputs()) values.emplace_back(input, 0);
  for (const Node& node : graph.nodes()) {
    for (Value* result : node.results()) values.emplace_back(result, node.id());
  }
  HashSet<uint64_t> erased;
  bool changed = false;
  for (const auto& [value, producer] : values) {
    if (erased.contains(producer) || value->constant()) continue;
    ABSL_ASSIGN_OR_RETURN(const bool formed, FormSplit(value, graph, manager, erased));
    changed |= formed;
  }
  return changed;
}

}  // namespace

Pass FormSplitsPass() {
  return {std::string(kSplitName), "Makes one Split of the Slices or Gathers that take a tensor apart.", FormSplits};
}

}  // namespace graphopt
