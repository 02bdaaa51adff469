#include "lowering/placement/segments.h"

#include <algorithm>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/ops/core.h"
#include "ir/support/hash_map.h"

namespace graphopt {
namespace {

// In the order in which they run.
enum class Segment : uint8_t { kPlanned, kDynamic, kRest };

// Whether knowing the shapes of its operands would not make the node plannable.
bool IsDynamicByNature(const Node& node) {
  const auto is_odd = [](const Value* value) {
    return value && (value->type().container != Container::kTensor || value->type().dtype == DType::kString);
  };
  return node.num_bodies() > 0 || std::ranges::any_of(node.operands(), is_odd) ||
         std::ranges::any_of(node.results(), is_odd);
}

class Splitter {
 public:
  Splitter(const Graph& graph, PlanKind kind) : graph_(&graph) {
    for (const Value* input : graph.inputs()) positions_.emplace(input, positions_.size());
    for (const Node& node : graph.nodes()) {
      if (node.Is<ops::Constant>()) continue;
      Segment latest = Segment::kPlanned;
      for (const Value* operand : node.operands_and_captures()) {
        const auto found = operand ? segments_.find(operand->producer()) : segments_.end();
        if (found != segments_.end()) latest = std::max(latest, found->second);
      }
      if (latest == Segment::kPlanned && !IsPlannable(node, kind)) {
        latest = Segment::kDynamic;
      } else if (latest == Segment::kDynamic && !IsDynamicByNature(node)) {
        latest = Segment::kRest;
      }
      segments_[&node] = latest;
      has_rest_ |= latest == Segment::kRest;
    }
  }

  absl::StatusOr<Segments> Run() {
    Segments result;
    ABSL_ASSIGN_OR_RETURN(result.planned, Extract(Segment::kPlanned, NeededLater(Segment::kPlanned)));
    Values from_dynamic = NeededLater(Segment::kDynamic);
    // Without a rest, the interpreter also hands out the outputs that are constants.
    HashSet<const Value*> constants;
    for (Value* output : graph_->outputs()) {
      if (!has_rest_ && output->constant() && constants.insert(output).second) from_dynamic.push_back(output);
    }
    ABSL_ASSIGN_OR_RETURN(result.dynamic, Extract(Segment::kDynamic, from_dynamic));
    if (has_rest_) {
      ABSL_ASSIGN_OR_RETURN(result.rest, Extract(Segment::kRest, {graph_->outputs().begin(), graph_->outputs().end()}));
    } else {
      for (const Value* output : graph_->outputs()) result.outputs.push_back(positions_.at(output));
    }
    return result;
  }

 private:
  bool IsIn(const Node& node, Segment segment) const {
    const auto found = segments_.find(&node);
    return found != segments_.end() && found->second == segment;
  }

  Values NeededLater(Segment segment) const {
    Values values;
    for (const Node& node : graph_->nodes()) {
      if (!IsIn(node, segment)) continue;
      for (Value* result : node.results()) {
        if (std::ranges::any_of(result->uses(), [&](const Use& use) { return !IsIn(use.user(), segment); }))
          values.push_back(result);
      }
    }
    return values;
  }

  absl::StatusOr<Segments::Part> Extract(Segment segment, const Values& outputs) {
    if (outputs.empty()) return Segments::Part{};
    Segments::Part part{std::make_unique<Graph>()};
    Builder builder(*part.graph);
    HashMap<const Value*, Value*> copies = {{nullptr, nullptr}};
    const auto copies_of = [&](absl::Span<Value* const> originals) {
      Values values;
      for (const Value* original : originals) {
        if (!copies.contains(original) && original->constant()) {
          part.graph->SetName(copies[original] = builder.Constant(*original->constant()), original->name());
        } else if (!copies.contains(original)) {
          copies[original] = part.graph->AddInput(NameOf(original), original->type());
          part.inputs.push_back(positions_.at(original));
        }
        values.push_back(copies[original]);
      }
      return values;
    };
    for (const Node& node : graph_->nodes()) {
      if (!IsIn(node, segment)) continue;
      for (Value* copy : builder.Copy(node, copies_of(node.operands_and_captures()))) {
        part.graph->SetName(copies[node.result(copy->index())] = copy, node.result(copy->index())->name());
      }
    }
    Values copied_outputs = copies_of(outputs);
    std::vector<std::string> names;
    for (const Value* output : outputs) {
      positions_.emplace(output, positions_.size());
      names.push_back(NameOf(output));
    }
    part.graph->SetOutputs(std::move(copied_outputs), std::move(names));
    ABSL_RETURN_IF_ERROR(builder.status());
    return part;
  }

  // The inputs and outputs of a graph that is dumped need names of their own.
  std::string NameOf(const Value* value) const { return absl::StrCat(value->name(), "#", positions_.at(value)); }

  const Graph* graph_;
  HashMap<const Node*, Segment> segments_;
  HashMap<const Value*, size_t> positions_;
  bool has_rest_ = false;
};

}  // namespace

absl::StatusOr<Segments> SplitIntoSegments(const Graph& graph, PlanKind kind) { return Splitter(graph, kind).Run(); }

}  // namespace graphopt
