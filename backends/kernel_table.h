// How a backend finds what it does with each op.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "lowering/layout/op_layouts.h"

namespace graphopt {

// A `Lowering` is the backend's own struct, with the fields `ops`, `supports`, `layouts` and `takes_empty`.
template <typename Lowering>
class KernelTable {
 public:
  explicit KernelTable(const std::vector<std::vector<Lowering>>& families) {
    for (const std::vector<Lowering>& family : families) {
      for (const Lowering& lowering : family) {
        for (const OpDef* op : lowering.ops) by_op_.emplace(op, lowering);
      }
    }
  }

  // Null if there is none.
  const Lowering* Find(const Node& node) const {
    const auto found = by_op_.find(&node.op().def());
    return found == by_op_.end() ? nullptr : &found->second;
  }

  // These two answer for Backend.
  absl::Status Supports(const Node& node) const {
    const Lowering* lowering = Find(node);
    if (!lowering) return Unsupported("there is no kernel for this op");
    const auto is_empty = [](const Value* value) { return value && CountOf(value) == 0; };
    if (!lowering->takes_empty &&
        (std::ranges::any_of(node.operands(), is_empty) || std::ranges::any_of(node.results(), is_empty))) {
      return Unsupported("a tensor is empty");
    }
    return lowering->supports(node);
  }
  NodeLayouts Layouts(const Node& node) const {
    const Lowering& lowering = *Find(node);
    return lowering.layouts ? lowering.layouts(node) : NodeLayouts{};
  }

 private:
  std::map<const OpDef*, Lowering> by_op_;
};

}  // namespace graphopt
