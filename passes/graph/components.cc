#include "passes/graph/components.h"

#include <algorithm>
#include <numeric>

#include "ir/support/hash_map.h"

namespace graphopt {

std::vector<Component> ConnectedComponents(const std::vector<Node*>& nodes,
                                           absl::FunctionRef<bool(const Node&, const Value&)> links) {
  // A forest over the nodes' indices, in which the root of each tree is its first node.
  std::vector<size_t> parents(nodes.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root_of = [&](size_t index) {
    while (parents[index] != index) index = parents[index] = parents[parents[index]];
    return index;
  };
  HashMap<const Value*, size_t> first_seen;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const auto join = [&](const Value* value) {
      if (!value || !links(*nodes[index], *value)) return;
      const size_t own = root_of(index);
      const size_t other = root_of(first_seen.try_emplace(value, index).first->second);
      parents[std::max(own, other)] = std::min(own, other);
    };
    std::ranges::for_each(nodes[index]->operands(), join);
    std::ranges::for_each(nodes[index]->results(), join);
  }
  std::vector<Component> components(nodes.size());
  for (size_t index = 0; index < nodes.size(); ++index) components[root_of(index)].push_back(nodes[index]);
  std::erase(components, Component{});
  return components;
}

}  // namespace graphopt
