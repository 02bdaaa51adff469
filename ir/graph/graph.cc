#include "graphopt/ir/graph.h"

#include <algorithm>
#include <atomic>

#include "absl/cleanup/cleanup.h"
#include "absl/log/absl_check.h"
#include "ir/graph/disputes.h"
#include "ir/graph/inference.h"
#include "ir/support/hash_map.h"

namespace graphopt {
namespace {

struct Return {
  static constexpr OpInfo kInfo{.name = "Return", .domain = "graphopt"};
};

// Only the order of ids matters, and within one thread that is always the same.
uint64_t NextId() {
  static std::atomic<uint64_t> next = 1;
  return next.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace

bool Node::is_return() const { return Is<Return>(); }

Graph::Graph() : return_(MakeNode({Return{}, {}, 0})) {}

Graph::~Graph() {
  while (first_) delete std::exchange(first_, first_->next_);
}

std::unique_ptr<Graph> Graph::NewBody() {
  auto body = std::make_unique<Graph>();
  body->is_body_ = true;
  return body;
}

std::unique_ptr<Graph> Graph::Clone() const {
  auto clone = std::make_unique<Graph>();
  clone->is_body_ = is_body_;
  HashMap<const Value*, Value*> copies = {{nullptr, nullptr}};
  const auto remember = [&](const Value* original, Value* copy) {
    copy->type_ = original->type_;
    copy->name_ = original->name_;
    copy->layout_ = original->layout_;
    copy->strided_layout_ = original->strided_layout_;
    copies[original] = copy;
  };
  const auto copies_of = [&](absl::Span<Value* const> originals) {
    Values values;
    for (const Value* original : originals) values.push_back(copies.at(original));
    return values;
  };
  for (const Value* input : inputs()) remember(input, clone->AddInput("", {}));
  for (const Node& node : nodes()) {
    NodeSpec spec{node.op_, copies_of(node.operands()), node.num_results(),
                  {},       copies_of(node.captures()), node.origin_};
    for (const std::unique_ptr<Graph>& body : node.bodies_) spec.bodies.push_back(body->Clone());
    Node& copy = *clone->MakeNode(std::move(spec)).release();
    clone->Link(copy, nullptr);
    for (int i = 0; i < node.num_results(); ++i) remember(node.result(i), copy.result(i));
  }
  clone->SetOutputs(copies_of(outputs()), output_names_);
  return clone;
}

Value* Graph::AddInput(std::string name, Type type) {
  Value* input = inputs_.emplace_back(std::make_unique<Value>()).get();
  input->name_ = std::move(name);
  input->graph_ = this;
  input->index_ = static_cast<int>(input_pointers_.size());
  input->id_ = NextId();
  SetType(*input, std::move(type));
  input_pointers_.push_back(input);
  return input;
}

void Graph::SetInputType(int index, Type type) { SetType(*inputs_[index], std::move(type)); }

void Graph::EraseInput(int index) {
  ABSL_CHECK_EQ(inputs_[index]->num_uses_, 0);
  inputs_.erase(inputs_.begin() + index);
  input_pointers_.erase(input_pointers_.begin() + index);
  for (int i = index; i < std::ssize(inputs_); ++i) inputs_[i]->index_ = i;
}

void Graph::SetOutputs(Values values, std::vector<std::string> names) {
  output_names_ = std::move(names);
  output_names_.resize(values.size());
  AssignOperands(*return_, std::move(values));
}

std::unique_ptr<Node> Graph::MakeNode(NodeSpec spec) {
  std::unique_ptr<Node> node(new Node(std::move(spec.op)));
  node->graph_ = this;
  node->id_ = NextId();
  node->origin_ = std::move(spec.origin);
  while (!spec.operands.empty() && !spec.operands.back()) spec.operands.pop_back();
  node->num_captures_ = static_cast<int>(spec.captures.size());
  spec.operands.insert(spec.operands.end(), spec.captures.begin(), spec.captures.end());
  node->bodies_ = std::move(spec.bodies);
  for (const std::unique_ptr<Graph>& body : node->bodies_) body->parent_ = node.get();
  node->results_.resize(spec.num_results);
  for (int i = 0; i < spec.num_results; ++i) {
    Value& result = node->results_[i];
    result.graph_ = this;
    result.producer_ = node.get();
    result.index_ = i;
    result.id_ = NextId();
  }
  // Last, so that no failure to allocate leaves an operand with a use by a node that is gone.
  AssignOperands(*node, std::move(spec.operands));
  return node;
}

absl::StatusOr<Node*> Graph::Insert(NodeSpec spec, Node* before) {
  if (spec.bodies.size() != spec.op.body_names().size()) {
    return Invalid(spec.op.name(), " takes ", spec.op.body_names().size(), " bodies, not ", spec.bodies.size());
  }
  std::unique_ptr<Node> node = MakeNode(std::move(spec));
  absl::Cleanup drop_uses = [&] { AssignOperands(*node, {}); };
  ABSL_RETURN_IF_ERROR(Infer(*node, !is_body_ || parent_).status());
  std::move(drop_uses).Cancel();
  Link(*node, before);
  return node.release();
}

void Graph::Erase(Node& node) {
  ABSL_CHECK(!node.is_used()) << node.Describe();
  AssignOperands(node, {});
  Unlink(node);
  delete &node;
}

void Graph::MoveBefore(Node& node, Node* before) {
  if (&node == before) return;
  Unlink(node);
  Link(node, before);
}

void Graph::SetOperand(Node& node, int index, Value* value) {
  UnlinkUse(node, index);
  node.operands_[index] = value;
  LinkUse(node, index);
}

void Graph::ReplaceAllUses(Value* from, Value* to) {
  if (from == to) return;
  for (const Use& use : from->uses()) SetOperand(use.user(), use.index(), to);
}

bool Graph::PruneCaptures(Node& node) {
  const Values captures(node.captures().begin(), node.captures().end());
  const auto input_for = [&](const Graph& body, size_t capture) {
    return body.inputs().last(captures.size())[capture];
  };
  HashMap<const Value*, size_t> first_seen;
  for (size_t i = 0; i < captures.size(); ++i) {
    const size_t first = first_seen.try_emplace(captures[i], i).first->second;
    for (const auto& body : node.bodies_) body->ReplaceAllUses(input_for(*body, i), input_for(*body, first));
  }
  Values operands = node.CopyOperands();
  std::vector<size_t> unread;
  for (size_t i = 0; i < captures.size(); ++i) {
    if (std::ranges::any_of(node.bodies_, [&](const auto& body) { return input_for(*body, i)->num_uses() > 0; })) {
      operands.push_back(captures[i]);
    } else {
      unread.push_back(i);
    }
  }
  if (unread.empty()) return false;
  for (const auto& body : node.bodies_) {
    const size_t own = body->inputs().size() - captures.size();
    for (size_t i = unread.size(); i-- > 0;) body->EraseInput(static_cast<int>(own + unread[i]));
  }
  node.num_captures_ -= static_cast<int>(unread.size());
  AssignOperands(node, std::move(operands));
  return true;
}

void Graph::SetStridedLayout(Value* value, StridedLayout layout) {
  value->strided_layout_ = std::make_shared<const StridedLayout>(std::move(layout));
}

absl::StatusOr<bool> Graph::Reinfer(Node& node) { return Infer(node, true); }

bool Graph::InferLike(Node& node, const Node& twin) {
  if (node.op_.def().normalize) node.op_ = twin.op_;
  bool changed = false;
  for (int i = 0; i < node.num_results(); ++i) {
    if (node.results_[i].type_.IsSpelledLike(twin.results_[i].type_)) continue;
    node.results_[i].type_ = twin.results_[i].type_;
    changed = true;
  }
  return changed;
}

absl::StatusOr<bool> Graph::ReinferAll() {
  bool changed = false;
  for (Node& node : nodes()) {
    ABSL_ASSIGN_OR_RETURN(const bool node_changed, Reinfer(node));
    changed |= node_changed;
    for (const std::unique_ptr<Graph>& body : node.bodies_) ABSL_RETURN_IF_ERROR(body->ReinferAll().status());
  }
  return changed;
}

// A Loop tries types on its body that may turn out too narrow, so an op keeps its normal form only once they settle.
absl::StatusOr<bool> Graph::Infer(Node& node, bool types_are_settled) {
  InferContext context = ContextOf(
      node, [this, &node](int body, const std::vector<Type>* arguments) { return InferBody(node, body, arguments); });
  absl::StatusOr<Operator> normal = InferTypes(node.op_, context);
  if (normal.ok()) {
    ForgetDisputedSizes(*normal, context);
    PropagateContents(*normal, node, context);
    if (types_are_settled) node.op_ = *std::move(normal);
  } else if (is_body_) {
    std::ranges::fill(context.results(), Type{});
  } else {
    return WithContext(node.Describe(), normal.status());
  }
  bool changed = false;
  for (int i = 0; i < node.num_results(); ++i) changed |= SetType(node.results_[i], std::move(context.results()[i]));
  return changed;
}

std::vector<Type> Graph::InferBody(Node& node, int index, const std::vector<Type>* arguments) {
  Graph& body = *node.bodies_[index];
  for (Value* input : body.inputs()) {
    if (const Value* outer = input->captured()) {
      SetType(*input, outer->type_);
    } else if (arguments && input->index_ < std::ssize(*arguments)) {
      SetType(*input, (*arguments)[input->index_]);
    }
  }
  // Inference in a body does not fail.
  for (Node& inner : body.nodes()) body.Infer(inner, false).IgnoreError();
  return TypesOf(body.outputs());
}

bool Graph::SetType(Value& value, Type type) {
  for (int axis = 0; type.shape && axis < type.rank(); ++axis) {
    // The tensors of a sequence need not have one size.
    if (type.is_tensor() && type.dim(axis).is_unknown()) (*type.shape)[axis] = Dim::Anonymous(value.id_, axis);
  }
  if (type.contents &&
      (!CanHaveContents(type) || (!type.contents->empty() && std::ranges::all_of(*type.contents, &Dim::is_unknown)))) {
    type.contents.reset();
  }
  if (type.IsSpelledLike(value.type_)) return false;
  value.type_ = std::move(type);
  return true;
}

void Graph::Link(Node& node, Node* before) {
  node.next_ = before;
  node.previous_ = before ? before->previous_ : last_;
  (node.previous_ ? node.previous_->next_ : first_) = &node;
  (before ? before->previous_ : last_) = &node;
  ++num_nodes_;
}

void Graph::Unlink(Node& node) {
  (node.previous_ ? node.previous_->next_ : first_) = node.next_;
  (node.next_ ? node.next_->previous_ : last_) = node.previous_;
  --num_nodes_;
}

void Graph::AssignOperands(Node& node, Values operands) {
  decltype(node.uses_) uses(operands.size());
  for (int i = 0; i < std::ssize(node.operands_); ++i) UnlinkUse(node, i);
  node.operands_ = std::move(operands);
  node.uses_ = std::move(uses);
  for (int i = 0; i < std::ssize(node.operands_); ++i) LinkUse(node, i);
}

void Graph::LinkUse(Node& node, int index) {
  Value* value = node.operands_[index];
  if (!value) return;
  Use& use = node.uses_[index];
  use.user_ = &node;
  use.next_ = value->first_use_;
  use.link_to_this_ = &value->first_use_;
  if (use.next_) use.next_->link_to_this_ = &use.next_;
  value->first_use_ = &use;
  ++value->num_uses_;
}

void Graph::UnlinkUse(Node& node, int index) {
  Value* value = node.operands_[index];
  if (!value) return;
  const Use& use = node.uses_[index];
  *use.link_to_this_ = use.next_;
  if (use.next_) use.next_->link_to_this_ = use.link_to_this_;
  --value->num_uses_;
}

}  // namespace graphopt
