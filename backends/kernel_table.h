// How a backend finds its kernel for a node.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "ir/support/hash_map.h"
#include "lowering/layout/op_layouts.h"

namespace graphopt {

// `Row` is the backend's own struct, with the fields `ops`, `supports`, `layouts`, `takes_empty` and `kernel`.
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
    const auto is_empty = [](const Value* value) { return value && CountOf(value) == 0; };
    if (!row->takes_empty &&
        (std::ranges::any_of(node.operands(), is_empty) || std::ranges::any_of(node.results(), is_empty))) {
      return Unsupported("a tensor is empty");
    }
    return row->supports(node);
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
