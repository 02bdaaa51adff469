#include "ir/onnx/import/node_order.h"

#include "ir/support/hash_map.h"

namespace graphopt {
namespace {

std::vector<std::string_view> NamesReadBy(const onnx::NodeProto& node) {
  std::vector<std::string_view> names = CapturedNames(node);
  names.insert(names.begin(), node.input().begin(), node.input().end());
  return names;
}

}  // namespace

std::vector<std::string_view> CapturedNames(const onnx::NodeProto& node) {
  std::vector<std::string_view> captured;
  HashSet<std::string_view> seen;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    const onnx::GraphProto& graph = attribute.g();
    HashSet<std::string_view> own = {""};
    for (const onnx::ValueInfoProto& input : graph.input()) own.insert(input.name());
    for (const onnx::TensorProto& initializer : graph.initializer()) own.insert(initializer.name());
    for (const onnx::SparseTensorProto& sparse : graph.sparse_initializer()) own.insert(sparse.values().name());
    for (const onnx::NodeProto& inner : graph.node()) own.insert(inner.output().begin(), inner.output().end());
    const auto read = [&](std::string_view name) {
      if (!own.contains(name) && seen.insert(name).second) captured.push_back(name);
    };
    for (const onnx::NodeProto& inner : graph.node()) {
      for (const std::string_view name : NamesReadBy(inner)) read(name);
    }
    for (const onnx::ValueInfoProto& output : graph.output()) read(output.name());
  }
  return captured;
}

absl::StatusOr<std::vector<const onnx::NodeProto*>> SortNodes(const NodeProtos& nodes) {
  HashMap<std::string_view, int> producers;
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].output()) producers.emplace(name, i);
  }
  producers.erase("");

  enum class State : uint8_t { kNew, kOpen, kPlaced };
  struct Visit {
    int node;
    std::vector<std::string_view> reads;
    size_t next = 0;
  };
  std::vector<State> states(nodes.size());
  std::vector<Visit> stack;
  const auto open = [&](int node) {
    states[node] = State::kOpen;
    stack.push_back({node, NamesReadBy(nodes[node])});
  };
  std::vector<const onnx::NodeProto*> order;
  for (int root = 0; root < nodes.size(); ++root) {
    if (states[root] == State::kNew) open(root);
    while (!stack.empty()) {
      Visit& top = stack.back();
      if (top.next == top.reads.size()) {
        states[top.node] = State::kPlaced;
        order.push_back(&nodes[top.node]);
        stack.pop_back();
      } else if (const auto found = producers.find(top.reads[top.next++]); found != producers.end()) {
        if (states[found->second] == State::kOpen) {
          return Invalid(Describe(nodes[top.node]), " is part of a cycle through ", Quoted(found->first));
        }
        if (states[found->second] == State::kNew) open(found->second);
      }
    }
  }
  return order;
}

std::string Describe(const onnx::NodeProto& node) {
  const std::string quoted_op = Quoted(node.op_type());
  const std::string op = quoted_op.substr(1, quoted_op.size() - 2);
  if (!node.name().empty() || node.output().empty()) return absl::StrCat(op, " ", Quoted(node.name()));
  return absl::StrCat(op, " -> ", Quoted(node.output(0)));
}

}  // namespace graphopt
