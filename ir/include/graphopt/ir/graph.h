// The use-def graph. Values and nodes can only be read; every change goes through their Graph, so code that holds a
// const Graph cannot alter it.
#pragma once

#include <cstdint>
#include <iterator>
#include <memory>
#include <string>
#include <vector>

#include "graphopt/ir/operator.h"

namespace graphopt {

class Graph;

// The elements of an intrusive list. The current one may be unlinked while iterating.
template <typename T>
class LinkedRange {
 public:
  class Iterator {
   public:
    using difference_type = std::ptrdiff_t;
    using value_type = std::remove_const_t<T>;

    explicit Iterator(T* at = nullptr) : at_(at), next_(at ? at->next() : nullptr) {}
    T& operator*() const { return *at_; }
    Iterator& operator++() { return *this = Iterator(next_); }
    Iterator operator++(int) { return std::exchange(*this, Iterator(next_)); }
    bool operator==(const Iterator& other) const { return at_ == other.at_; }

   private:
    T* at_;
    T* next_;
  };

  explicit LinkedRange(T* first) : first_(first) {}
  Iterator begin() const { return Iterator(first_); }
  Iterator end() const { return Iterator(); }

 private:
  T* first_;
};

// One operand slot. Being a graph output or being captured by a body is a use too.
class Use {
 public:
  // For a graph output, a node for which is_return() holds.
  Node& user() const { return *user_; }
  // Into the user's operands_and_captures().
  int index() const;
  const Use* next() const { return next_; }

 private:
  friend class Graph;

  Node* user_ = nullptr;
  Use* next_ = nullptr;
  Use** link_to_this_ = nullptr;
};

// The axes of a tensor from outermost to innermost in memory; empty for row-major. Only lowering sets another.
using Layout = std::vector<int64_t>;

// For a tensor that lies within a larger one: the distance between neighbours along each axis, and where it starts in
// that one. Both count elements. Only lowering sets one.
struct StridedLayout {
  Dims strides;
  Dim offset;
};

// A graph input or a node's result.
class Value {
 public:
  const Type& type() const { return type_; }
  // A label, neither unique nor always there. Only the inputs of a model keep theirs for certain.
  const std::string& name() const { return name_; }
  const Layout& layout() const { return layout_; }
  // Null if its elements lie side by side, in the order of layout().
  const StridedLayout* strided_layout() const { return strided_layout_.get(); }
  const Graph& graph() const { return *graph_; }
  // Null for an input.
  Node* producer() const { return producer_; }
  // Among the producer's results, or the graph's inputs.
  int index() const { return index_; }

  // The producer's op if it is a T, else null.
  template <OpStruct T>
  const T* ProducedBy() const;
  // The tensor if this is a constant, here or in the graph that it was captured from.
  const Tensor* constant() const;
  // For a body's input that stands for a value of the enclosing graph, that value.
  Value* captured() const;

  LinkedRange<const Use> uses() const { return LinkedRange<const Use>(first_use_); }
  int num_uses() const { return num_uses_; }

 private:
  friend class Graph;

  Type type_;
  std::string name_;
  Layout layout_;
  std::shared_ptr<const StridedLayout> strided_layout_;
  Graph* graph_ = nullptr;
  Node* producer_ = nullptr;
  int index_ = 0;
  int num_uses_ = 0;
  Use* first_use_ = nullptr;
  uint64_t id_ = 0;
};

// Where a node came from.
struct Origin {
  // The node's name in the file, or a label that a rewrite handed on.
  std::string name;
  // The imported nodes that it stands for; at most kMaxSources of them.
  std::vector<std::string> sources;
  // The rule or pass that made it; empty for an imported node.
  std::string rule;
  // The doc string and metadata of an imported node, serialized, for export to put back.
  std::string annotations;

  static constexpr size_t kMaxSources = 16;
  // Adds the sources of `other`.
  void Absorb(const Origin& other);
};

class Node {
 public:
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  const Operator& op() const { return op_; }
  template <OpStruct... T>
  bool Is() const {
    return op_.Is<T...>();
  }
  template <OpStruct T>
  const T* As() const {
    return op_.As<T>();
  }
  // Whether this is the unlisted node whose operands are the graph's outputs.
  bool is_return() const;

  // An absent optional operand is null.
  absl::Span<Value* const> operands() const { return operands_and_captures().first(num_operands()); }
  // The same as a list to build on, with nulls up to `least` operands.
  Values CopyOperands(int least = 0) const;
  int num_operands() const { return static_cast<int>(operands_.size()) - num_captures_; }
  // Null also past the last operand.
  Value* operand(int index) const { return index < num_operands() ? operands_[index] : nullptr; }
  // The values of this graph that the bodies read. Every body has them as its last inputs.
  absl::Span<Value* const> captures() const { return operands_and_captures().last(num_captures_); }
  absl::Span<Value* const> operands_and_captures() const { return operands_; }

  int num_results() const { return static_cast<int>(results_.size()); }
  Value* result(int index = 0) const { return const_cast<Value*>(&results_[index]); }
  Values results() const;
  bool is_used() const;

  int num_bodies() const { return static_cast<int>(bodies_.size()); }
  const Graph& body(int index) const { return *bodies_[index]; }

  const Origin& origin() const { return origin_; }
  const Graph& graph() const { return *graph_; }
  Node* next() const { return next_; }
  Node* previous() const { return previous_; }
  // Never reused, and larger for a node made later.
  uint64_t id() const { return id_; }

  // Such as `Conv "stem"`, for messages.
  std::string Describe() const;
  // Whether equal operands always give equal results, the nodes of its bodies considered.
  bool IsDeterministic() const;

 private:
  friend class Graph;
  friend class Use;

  explicit Node(Operator op) : op_(std::move(op)) {}

  Operator op_;
  Values operands_;
  std::vector<Use> uses_;
  int num_captures_ = 0;
  std::vector<Value> results_;
  std::vector<std::unique_ptr<Graph>> bodies_;
  Origin origin_;
  Graph* graph_ = nullptr;
  Node* previous_ = nullptr;
  Node* next_ = nullptr;
  uint64_t id_ = 0;
};

struct NodeSpec {
  Operator op;
  Values operands;
  int num_results = 1;
  // Made with Graph::NewBody().
  std::vector<std::unique_ptr<Graph>> bodies;
  Values captures;
  Origin origin;
};

// Nodes in an order in which each comes after the producers of its operands. A graph is isolated: a body reaches the
// values around it only as captures.
class Graph {
 public:
  Graph();
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  // A graph for NodeSpec::bodies. A body may never run, so a node in it that fails type inference is no error: its
  // results are just of unknown type.
  static std::unique_ptr<Graph> NewBody();
  std::unique_ptr<Graph> Clone() const;

  bool is_body() const { return is_body_; }
  // The node that owns this body.
  Node* parent() const { return parent_; }
  absl::Span<Value* const> inputs() const { return input_pointers_; }
  absl::Span<Value* const> outputs() const { return return_->operands(); }
  // One for each output. Only those of a model's main graph matter.
  const std::vector<std::string>& output_names() const { return output_names_; }
  LinkedRange<Node> nodes() const { return LinkedRange<Node>(first_); }
  Node* first() const { return first_; }
  Node* last() const { return last_; }
  int64_t num_nodes() const { return num_nodes_; }

  // Unknown dims become anonymous symbols.
  Value* AddInput(std::string name, Type type);
  // The users keep their types until they are inferred again.
  void SetInputType(int index, Type type);
  // Of an unused input that is no capture.
  void EraseInput(int index);
  void SetOutputs(Values values, std::vector<std::string> names = {});

  // Infers the node's types and places it before `before`, or last for null. A failure leaves the graph as it was.
  absl::StatusOr<Node*> Insert(NodeSpec spec, Node* before = nullptr);
  // Of a node with no used result.
  void Erase(Node& node);
  void MoveBefore(Node& node, Node* before);
  // `index` counts operands, then captures.
  void SetOperand(Node& node, int index, Value* value);
  void ReplaceAllUses(Value* from, Value* to);
  // Drops the captures that no body reads and merges repeated ones. Returns whether there were any.
  bool PruneCaptures(Node& node);
  Graph& mutable_body(Node& node, int index) { return *node.bodies_[index]; }

  // Infers the node's types again from those of its operands, and returns whether they changed.
  absl::StatusOr<bool> Reinfer(Node& node);
  // The same for every node, those in bodies too.
  absl::StatusOr<bool> ReinferAll();

  // Gives a result a type that is known in another way, until its node is inferred again. Returns whether it changed.
  bool AssumeType(Value* value, Type type) { return SetType(*value, std::move(type)); }

  // Gives a node what inference has given one that it would give the same. Returns whether its types changed.
  bool InferLike(Node& node, const Node& twin);

  void SetName(Value* value, std::string name) { value->name_ = std::move(name); }
  void SetLayout(Value* value, Layout layout) { value->layout_ = std::move(layout); }
  void SetStridedLayout(Value* value, StridedLayout layout);
  void SetKernel(Node& node, const Operator& kernel) { node.op_ = node.op_.WithKernel(kernel); }
  Origin& mutable_origin(Node& node) { return node.origin_; }

 private:
  std::unique_ptr<Node> MakeNode(NodeSpec spec);
  absl::StatusOr<bool> Infer(Node& node, bool types_are_settled);
  std::vector<Type> InferBody(Node& node, int index, const std::vector<Type>* arguments);
  void Link(Node& node, Node* before);
  void Unlink(Node& node);
  static bool SetType(Value& value, Type type);
  static void AssignOperands(Node& node, Values operands);
  static void LinkUse(Node& node, int index);
  static void UnlinkUse(Node& node, int index);

  std::vector<std::unique_ptr<Value>> inputs_;
  Values input_pointers_;
  std::unique_ptr<Node> return_;
  std::vector<std::string> output_names_;
  Node* first_ = nullptr;
  Node* last_ = nullptr;
  int64_t num_nodes_ = 0;
  Node* parent_ = nullptr;
  bool is_body_ = false;
};

template <OpStruct T>
const T* Value::ProducedBy() const {
  return producer_ ? producer_->As<T>() : nullptr;
}

// Calls `visit` on each node, and after it on the nodes of its bodies.
void Walk(const Graph& graph, absl::FunctionRef<void(const Node&)> visit);

// The elements of an integer value, if all are known.
std::optional<Sizes> KnownInts(const Value* value);

// The same as axes of a tensor of rank `rank`, none negative. Nothing if one is out of range or repeated.
std::optional<Sizes> KnownAxes(const Value* value, int rank);

}  // namespace graphopt
