// Adds nodes to a graph, one expression at a time.
#pragma once

#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt {

// A step that fails type inference does not interrupt the caller: it gives a placeholder of unknown type, and status()
// keeps the first failure. Check it before using what was built.
class Builder {
 public:
  // New nodes go before `before`, or last for null.
  explicit Builder(Graph& graph, Node* before = nullptr) : graph_(&graph), before_(before) {}

  // A node with one result. Pass nullptr for an absent operand.
  template <typename... Operands>
    requires(std::is_convertible_v<Operands, Value*> && ...)
  Value* Add(Operator op, Operands... operands) {
    return Add(std::move(op), Values{static_cast<Value*>(operands)...});
  }
  Value* Add(Operator op, Values operands) { return AddNode({std::move(op), std::move(operands)}).front(); }
  Values AddNode(NodeSpec spec);

  Value* Constant(const Tensor& tensor);
  Value* Ints(const Sizes& values) { return Constant(Tensor::Ints(values)); }
  Value* Int(int64_t value) { return Constant(Tensor::FromInts(DType::kInt64, {}, {value})); }
  // A scalar of the element type of `like`.
  Value* ScalarLike(const Value* like, double value);

  // A node like `node`, bodies and origin included, on other operands and captures.
  Values Copy(const Node& node, absl::Span<Value* const> operands_and_captures);
  // Copies of all nodes of `graph` on `inputs`; returns what stands for its outputs.
  Values Inline(const Graph& graph, absl::Span<Value* const> inputs);

  const absl::Status& status() const { return status_; }
  const std::vector<Node*>& added() const { return added_; }
  // Erases everything that was added, which nothing else may use.
  void Discard();

 private:
  Graph* graph_;
  Node* before_;
  std::vector<Node*> added_;
  absl::Status status_;
};

// Builds the computation of `node` from simpler ops. Fails with kUnimplemented if the op has no decomposition.
absl::StatusOr<Values> Decompose(const Node& node, Builder& builder);

}  // namespace graphopt
