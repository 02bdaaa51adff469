#include "lowering/placement/transfers.h"

#include <algorithm>

#include "graphopt/ir/op_context.h"
#include "graphopt/lowering/layouts.h"
#include "ir/support/hash_map.h"
#include "lowering/layout/op_layouts.h"
#include "lowering/placement/min_cut.h"
#include "lowering/runtime/collective_kernels.h"

namespace graphopt {
namespace {

bool NeedsNoPlace(const Value* value) { return !value || IsEverywhere(value); }

class TransferPlacer {
 public:
  TransferPlacer(Graph& graph, int num_variables) : graph_(&graph), num_variables_(num_variables) {}

  bool Run(const Backend& backend, bool allow_fallback) {
    std::vector<Node*> nodes;
    std::vector<const Node*> movable;
    for (Node& node : graph_->nodes()) {
      if (std::ranges::all_of(node.results(), IsEverywhere)) continue;
      nodes.push_back(&node);
      const bool only_moves = node.Is<Reorder>() || node.op().Has(kReshapes | kMovesFirstOperand | kMovesAllOperands);
      if (!backend.Supports(node).ok()) {
        on_host_.insert(&node);
      } else if (((only_moves && allow_fallback) || !CountsAsFallback(node)) &&
                 !std::ranges::all_of(node.operands(), NeedsNoPlace)) {
        movable.push_back(&node);
      }
    }
    if (!on_host_.empty()) ChooseSides(nodes, movable);

    for (Node* node : nodes) {
      for (int i = 0; i < std::ssize(node->operands_and_captures()); ++i) {
        graph_->SetOperand(*node, i, OnSide(node->operands_and_captures()[i], on_host_.contains(node), node));
      }
    }
    Values outputs;
    for (Value* output : graph_->outputs()) outputs.push_back(OnSide(output, IsHostOutput(outputs.size()), nullptr));
    graph_->SetOutputs(std::move(outputs), graph_->output_names());
    return !transferred_.empty();
  }

 private:
  bool IsHostOutput(size_t index) const { return index + num_variables_ < graph_->outputs().size(); }
  bool IsOnHost(const Value* value) const {
    return value->producer() ? on_host_.contains(value->producer())
                             : value->index() + num_variables_ < std::ssize(graph_->inputs());
  }

  // A value costs one transfer unless its producer and all its users are on one side. The host is left.
  void ChooseSides(const std::vector<Node*>& nodes, const std::vector<const Node*>& movable) {
    HashMap<const Node*, int> numbers;
    for (const Node* node : movable) numbers.emplace(node, static_cast<int>(numbers.size()));
    const HashSet<const Node*> steps(nodes.begin(), nodes.end());
    std::vector<CutGroup> groups;
    const auto add_group = [&](const Value* value) {
      if (IsEverywhere(value)) return;
      CutGroup& group = groups.emplace_back();
      const auto join = [&](const Node* node, bool is_on_host) {
        if (const auto found = numbers.find(node); found != numbers.end()) {
          group.members.push_back(found->second);
        } else {
          (is_on_host ? group.is_tied_left : group.is_tied_right) = true;
        }
      };
      join(value->producer(), IsOnHost(value));
      for (const Use& use : value->uses()) {
        if (use.user().is_return()) join(nullptr, IsHostOutput(use.index()));
        if (steps.contains(&use.user())) join(&use.user(), on_host_.contains(&use.user()));
      }
    };
    std::ranges::for_each(graph_->inputs(), add_group);
    for (const Node* node : nodes) std::ranges::for_each(node->results(), add_group);
    const std::vector<bool> goes_left = MinCut(static_cast<int>(movable.size()), groups);
    for (size_t i = 0; i < movable.size(); ++i) {
      if (goes_left[i]) on_host_.insert(movable[i]);
    }
  }

  // Transfers are made on demand, and shared.
  Value* OnSide(Value* value, bool on_host, Node* before) {
    if (NeedsNoPlace(value) || IsOnHost(value) == on_host) return value;
    Value*& moved = transferred_[value];
    if (!moved) {
      moved = Builder(*graph_, before).Add(on_host ? Operator(ToHost{}) : Operator(ToDevice{}), value);
      graph_->SetLayout(moved, value->layout());
      graph_->SetName(moved, value->name());
      graph_->mutable_origin(*moved->producer()).rule = "place-transfers";
    }
    return moved;
  }

  Graph* graph_;
  int num_variables_;
  HashSet<const Node*> on_host_;
  HashMap<const Value*, Value*> transferred_;
};

}  // namespace

absl::Status ToDevice::Infer(InferContext& c) const { return c.Yield(c.type(0)); }
absl::Status ToDevice::Evaluate(EvalContext& c) const { return c.Yield(c.tensor(0)); }
absl::Status ToHost::Infer(InferContext& c) const { return c.Yield(c.type(0)); }
absl::Status ToHost::Evaluate(EvalContext& c) const { return c.Yield(c.tensor(0)); }

Kernel TransferKernel(const Node& node, const Device& device) {
  const int64_t bytes = CountOf(node.result()) * ElementSize(node.result()->type().dtype);
  if (node.Is<ToDevice>()) {
    return {"upload", [&device, bytes](const Buffers& b) { return device.Upload(b.operands[0], b.results[0], bytes); }};
  }
  return {"download",
          [&device, bytes](const Buffers& b) { return device.Download(b.operands[0], b.results[0], bytes); }};
}

const Tensor* ConstantOf(const Value* value) {
  return (value->ProducedBy<Reorder>() ? value->producer()->operand(0) : value)->constant();
}

bool IsEverywhere(const Value* value) { return ConstantOf(value) || IsEmpty(value); }

bool CountsAsFallback(const Node& node) {
  if (IsCollective(node)) return false;
  const auto is_shape = [](const Value* value) {
    if (!value) return true;
    const Type& type = value->type();
    return !IsFloat(type.dtype) && type.is_static() && CountOf(value) <= Type::kMaxContents;
  };
  return !std::ranges::all_of(node.operands(), is_shape) || !std::ranges::all_of(node.results(), is_shape);
}

absl::Status FallbackRefusal(const Backend& backend, std::string_view nodes) {
  return Unsupported("backend ", backend.name(), " cannot run ", nodes, "; allow the fallback to the interpreter");
}

Pass PlaceTransfersPass(const Backend& backend, int num_variables, bool allow_fallback) {
  return Required({"place-transfers", "Puts each node on the device or on the host, with transfers between them.",
                   [=, &backend](Graph& graph, PassManager&) {
                     return !graph.is_body() && TransferPlacer(graph, num_variables).Run(backend, allow_fallback);
                   }});
}

}  // namespace graphopt
