// How a backend finds its kernel for a node.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "ir/support/hash_map.h"
#include "lowering/layout/op_layouts.h"
#include "lowering/passes.h"

namespace graphopt {

// Whether only running the node tells the sizes of its results, so that its kernel has Kernel::make_results.
inline bool FindsItsSizes(const Node& node) {
  const std::string_view name = node.op().name();
  return name == "NonZero" || name == "NonMaxSuppression";
}

// `Row` is the backend's own struct, with the fields `ops`, `supports`, `layouts`, `compile`, `takes_empty` and
// `kernel`.
template <typename Row>
class KernelTable {
 public:
  explicit KernelTable(const std::vector<std::vector<Row>>& families) {
    for (const std::vector<Row>& family : families) {
      for (const Row& row : family) {
        for (const OpId& op : row.ops) rows_.emplace(Key(op, row.kernel), row);
      }
    }
  }

  // Null if there is none.
  const Row* Find(const Node& node) const {
    const Operator& op = node.op();
    auto found = op.kernel() ? rows_.find(Key(op.id(), op.kernel()->id())) : rows_.end();
    if (found == rows_.end()) found = rows_.find(Key(op.id(), std::nullopt));
    return found == rows_.end() ? nullptr : &found->second;
  }

  // These two answer for Backend.
  absl::Status Supports(const Node& node) const {
    const Row* row = Find(node);
    if (!row) return Unsupported("there is no kernel for this op");
    const auto is_empty = [](const Value* value) { return value && IsEmpty(value); };
    if (!row->takes_empty &&
        (std::ranges::any_of(node.operands(), is_empty) || std::ranges::any_of(node.results(), is_empty))) {
      return Unsupported("a tensor is empty");
    }
    // A rule may only replace a node whose sizes follow from those of its operands.
    if (!row->compile && OpensSizes(node)) return Unsupported("its sizes have no formula");
    return row->supports(node);
  }
  // For Backend::Compile.
  absl::StatusOr<const Row*> ToCompile(const Node& node) const {
    const Row* row = Find(node);
    if (!row->compile) return absl::InternalError("no kernel was selected for it");
    if (!HasKnownSizes(node) && !FindsItsSizes(node)) return Unsupported("its sizes depend on values");
    return row;
  }
  NodeLayouts Layouts(const Node& node) const {
    const Row& row = *Find(node);
    return row.layouts ? row.layouts(node) : NodeLayouts{};
  }

 private:
  using Key = std::pair<OpId, std::optional<OpId>>;

  HashMap<Key, Row> rows_;
};

}  // namespace graphopt
