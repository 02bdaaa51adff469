#include "tools/cli/output/census.h"

#include <unordered_set>

#include "graphopt/ir/ops/core.h"

namespace graphopt::cli {

Census::Census(const Model& model) {
  std::unordered_set<const void*> seen;
  const auto count = [&](const Tensor& tensor) {
    if (!seen.insert(tensor.identity()).second) return;
    parameters += tensor.num_elements();
    constant_bytes +=
        BitWidth(tensor.dtype()) < 8 ? (tensor.num_elements() * BitWidth(tensor.dtype()) + 7) / 8 : tensor.num_bytes();
  };
  for (const auto& [name, tensor] : model.defaults) count(tensor);
  Walk(*model.graph, [&](const Node& node) {
    if (const auto* constant = node.As<ops::Constant>()) return count(constant->value);
    ++ops[OpName(node)];
    ++nodes;
  });
}

Json::Object Census::ToJson() const {
  return {{"nodes", nodes},
          {"parameters", parameters},
          {"constant_bytes", constant_bytes},
          {"ops", Json::Object(ops.begin(), ops.end())}};
}

std::vector<Port> InterfaceOf(const Model& model) {
  std::vector<Port> ports;
  const Graph& graph = *model.graph;
  for (const Value* input : graph.inputs()) {
    ports.push_back({model.defaults.contains(input->name()) ? "default" : "input", input->name(), input->type()});
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    ports.push_back({"output", graph.output_names()[i], graph.outputs()[i]->type()});
  }
  return ports;
}

std::string OpName(const Node& node) {
  const Operator& op = node.op();
  return absl::StrCat(op.domain(), op.domain().empty() ? "" : ".", op.name());
}

Table SideBySide(const Census& first, const Census& second, const std::string& first_title,
                 const std::string& second_title) {
  Table table({"op", ">" + first_title, ">" + second_title, ">change"});
  const auto add = [&](const std::string& name, int64_t a, int64_t b, std::string (*format)(int64_t)) {
    table.Add({name, format(a), format(b), a == b ? "" : (a < b ? "+" : "-") + format(std::abs(b - a))});
  };
  std::map<std::string, std::pair<int64_t, int64_t>> counts;
  for (const auto& [name, count] : first.ops) counts[name].first = count;
  for (const auto& [name, count] : second.ops) counts[name].second = count;
  for (const auto& [name, pair] : counts) add(name, pair.first, pair.second, FormatCount);
  table.Add({});
  add("nodes", first.nodes, second.nodes, FormatCount);
  add("constants", first.constant_bytes, second.constant_bytes, FormatBytes);
  return table;
}

}  // namespace graphopt::cli
