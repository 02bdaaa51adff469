// What Python holds in place of pointers into a graph. Using one whose object is gone raises an exception.
#pragma once

#include <memory>
#include <string>
#include <thread>

#include "graphopt/passes/edit.h"
#include "ir/support/hash_map.h"
#include "tools/python/native/call.h"

namespace graphopt::python {

// A time in which nothing but Python changes a graph, so that it knows of every node that goes: one call of a rule or
// of a pass, or the life of a model. The interpreter lock guards it.
struct Scope {
  // Null once the time is over.
  Graph* graph = nullptr;
  // Null in a rule, which changes nothing itself.
  PassManager* manager = nullptr;
  // That of its rewrites.
  std::string name;
  // Not null if the graph is that of a model, which this keeps alive. Only such a graph can grow at its end.
  std::shared_ptr<void> owner;

  // The only thread that may change the graph, if it is lent. Another might still be at it when the time is over.
  std::thread::id borrower = std::this_thread::get_id();

  // While a replacement for `replaced` is being built.
  Builder* builder = nullptr;
  const Node* replaced = nullptr;

  // By id.
  HashSet<uint64_t> erased;
  bool has_changed = false;
};

// Bodies cannot be changed from the graph around them. So an object lives as long as its anchor, the node of the
// scope's graph that it is or lies in, and for as long as the scope if it has none.
template <typename T>
class Handle {
 public:
  Handle(std::shared_ptr<Scope> scope, const T& object) : scope_(std::move(scope)), object_(&object) {
    const Node* node = NodeOf(object);
    while (node && &node->graph() != scope_->graph) node = node->graph().parent();
    anchor_ = node ? node->id() : 0;
  }

  bool is_valid() const { return scope_->graph && !scope_->erased.contains(anchor_); }
  const T& operator*() const {
    if (is_valid()) return *object_;
    Raise("StaleError", scope_->graph ? "the node has been removed from its graph"
                                      : "the rule or pass that was given this has returned");
  }
  const T* operator->() const { return &**this; }
  Scope& scope() const { return *scope_; }

  // One for another object, which was reached from this one.
  template <typename U>
  Handle<U> To(const U& object) const {
    return {scope_, object};
  }

  // The address of a node that is gone may be used again, but its id is not.
  friend bool operator==(const Handle& a, const Handle& b) { return a.object_ == b.object_ && a.anchor_ == b.anchor_; }
  size_t Hash() const { return absl::HashOf(object_, anchor_); }

 private:
  static const Node* NodeOf(const Node& node) { return &node; }
  const Node* NodeOf(const Graph& graph) const { return &graph == scope_->graph ? nullptr : graph.parent(); }
  const Node* NodeOf(const Value& value) const { return value.producer() ? value.producer() : NodeOf(value.graph()); }

  std::shared_ptr<Scope> scope_;
  const T* object_;
  uint64_t anchor_;
};

using GraphHandle = Handle<Graph>;
using NodeHandle = Handle<Node>;
using ValueHandle = Handle<Value>;

// None for null.
nb::object HandleOrNone(const GraphHandle& graph, const Value* value);

}  // namespace graphopt::python
