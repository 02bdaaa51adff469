// Making a symbolic plan: what can be settled before any size is known.
#include "lowering/symbolic/symbolic_plan.h"

#include <algorithm>
#include <ranges>

#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/lowering/layouts.h"
#include "ir/graph/schemas.h"
#include "ir/support/hash_map.h"
#include "lowering/fusion/fused_ops.h"
#include "lowering/layout/caches.h"
#include "lowering/passes.h"
#include "lowering/placement/transfers.h"
#include "lowering/symbolic/twins.h"
#include "lowering/symbolic/walker.h"

namespace graphopt {

class SymbolicPlanBuilder {
 public:
  explicit SymbolicPlanBuilder(SymbolicPlan& plan) : plan_(&plan), backend_(plan.around_.backend) {}

  absl::Status Run() {
    const Graph& graph = *plan_->graph_;
    for (const Value* input : graph.inputs()) AddSlot(input);
    for (const Node& node : graph.nodes()) AddNode(node);
    for (const Value* output : graph.outputs()) plan_->outputs_.push_back(positions_.at(output));
    plan_->num_arguments_ = scope_.size();
    DropUnneededSteps();
    FindLifetimes();
    FindTwins();
    return CheckFallbacks();
  }

 private:
  using Slot = SymbolicPlan::Slot;
  using Step = SymbolicPlan::Step;
  using Kind = Step::Kind;
  static constexpr int kNone = SymbolicPlan::kNone;
  // Keeps the search for twins linear.
  static constexpr size_t kMostAlike = 16;

  Slot& SlotOf(const Value* value) { return plan_->slots_[positions_.at(value)]; }
  absl::Span<Slot> ResultsOf(const Step& step) {
    return absl::MakeSpan(plan_->slots_).subspan(step.first_result, step.node->num_results());
  }

  Slot& AddSlot(const Value* value) {
    positions_[value] = static_cast<int>(plan_->slots_.size());
    Slot& slot = plan_->slots_.emplace_back(value);
    for (int axis = 0; axis < value->type().rank(); ++axis) {
      const std::optional<int> argument = scope_.Declare(value->type().dim(axis));
      if (argument) slot.binds.emplace_back(axis, *argument);
    }
    return slot;
  }

  void AddNode(const Node& node) {
    Step step{Kind::kKernel, &node, {}, static_cast<int>(plan_->slots_.size())};
    for (const Value* operand : node.operands_and_captures()) {
      step.operands.push_back(operand ? positions_.at(operand) : kNone);
    }
    for (const Value* result : node.results()) {
      const std::optional<Dims>& contents = result->type().contents;
      AddSlot(result).contents = contents ? scope_.FormulasOf(*contents) : std::nullopt;
    }
    const auto follows = [&](const Value* operand) { return !operand || SlotOf(operand).follows_from_sizes; };
    const bool is_sizes =
        std::ranges::all_of(ResultsOf(step), [](const Slot& slot) { return slot.contents.has_value(); });
    const bool follows_from_sizes =
        is_sizes || (node.IsDeterministic() && std::ranges::all_of(node.operands_and_captures(), follows));
    if (!ConstantOf(node.result())) {
      step.kind = is_sizes ? Kind::kSizes : KindOf(node);
      step.support = SupportOf(node);
      step.is_on_device = backend_->device() && step.support.ok();
      plan_->steps_.push_back(step);
    }
    for (Slot& slot : ResultsOf(step)) {
      slot.follows_from_sizes = follows_from_sizes;
      slot.is_on_device = step.is_on_device && !node.Is<ToHost>();
      if (step.kind != Kind::kSizes) slot.contents.reset();
      if (step.kind == Kind::kKernel && !slot.is_on_device) FindOutput(slot, slot.value);
    }
    FindParts(node);
  }

  static Kind KindOf(const Node& node) {
    if (node.Is<Append, Amend>()) return Kind::kCache;
    return node.num_bodies() > 0 && !node.Is<Cluster>() ? Kind::kControlFlow : Kind::kKernel;
  }

  absl::Status SupportOf(const Node& node) {
    if (node.Is<ToDevice, ToHost>()) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(backend_->Supports(node));
    const auto is_on_host = [&](const Value* operand) {
      return operand && !IsEverywhere(operand) && !SlotOf(operand).is_on_device;
    };
    const bool stays = backend_->device() && std::ranges::any_of(node.operands(), is_on_host);
    return stays ? Unsupported("that spares a transfer") : absl::OkStatus();
  }

  // A value is computed in the memory of the output that it is, or that it is reshaped to.
  void FindOutput(Slot& slot, const Value* view) {
    for (const Use& use : view->uses()) {
      if (slot.output != kNone) return;
      if (use.user().op().Has(kReshapes) && use.index() == 0) FindOutput(slot, use.user().result());
      std::optional<std::vector<DimFormula>> sizes =
          use.user().is_return() ? scope_.FormulasOf(view->type().dims()) : std::nullopt;
      if (!sizes) continue;
      slot.output = use.index();
      slot.output_sizes = *std::move(sizes);
    }
  }

  void FindParts(const Node& node) {
    const auto* concat = node.As<ops::Concat>();
    if (!concat && !node.Is<ops::Split>()) return;
    const int64_t axis = concat ? concat->axis : node.As<ops::Split>()->axis;
    const Value* whole = concat ? node.result() : node.operand(0);
    Dim start = 0;
    for (const Value* part : concat ? node.CopyOperands() : node.results()) {
      if (part->strided_layout()) {
        SlotOf(part).part = {axis, start.value(), whole->type().dim(axis).value(),
                             concat ? positions_.at(whole) : kNone};
      }
      start = start + part->type().dim(axis);
    }
  }

  // Those that only gave their shapes to steps of kSizes.
  void DropUnneededSteps() {
    std::vector<bool> is_needed(plan_->slots_.size());
    for (const int output : plan_->outputs_) is_needed[output] = true;
    std::vector<Step> kept;
    for (Step& step : plan_->steps_ | std::views::reverse) {
      const auto is_wanted = [&](const Slot& slot) {
        return is_needed[positions_.at(slot.value)] || !slot.binds.empty();
      };
      if (std::ranges::none_of(ResultsOf(step), is_wanted)) continue;
      if (step.kind == Kind::kSizes) step.operands.clear();
      for (const int operand : step.operands) {
        if (operand != kNone) is_needed[operand] = true;
      }
      kept.push_back(std::move(step));
    }
    std::ranges::reverse(kept);
    plan_->steps_ = std::move(kept);
  }

  void FindLifetimes() {
    for (int at = 0; at < std::ssize(plan_->steps_); ++at) {
      const Step& step = plan_->steps_[at];
      for (Slot& result : ResultsOf(step)) result.last_use = at;
      for (const int operand : step.operands) {
        if (operand == kNone) continue;
        int& last_use = plan_->slots_[operand].last_use;
        // An upload may read at any time before the run ends.
        last_use = std::max(last_use, step.node->Is<ToDevice>() ? SymbolicPlan::kForever : at);
      }
    }
    for (const int output : plan_->outputs_) plan_->slots_[output].last_use = SymbolicPlan::kForever;
  }

  void FindTwins() {
    HashMap<size_t, std::vector<int>> firsts;
    for (int at = 0; at < std::ssize(plan_->steps_); ++at) {
      Step& step = plan_->steps_[at];
      const Node& node = *step.node;
      const auto binds = [](const Slot& slot) { return !slot.binds.empty(); };
      if (step.kind == Kind::kSizes || step.kind == Kind::kControlFlow || std::ranges::any_of(ResultsOf(step), binds))
        continue;
      std::vector<int>& alike = firsts[TwinHash(node)];
      const auto found = std::ranges::find_if(alike, [&](int first) {
        return step.support == plan_->steps_[first].support && AreTwins(node, *plan_->steps_[first].node);
      });
      if (found != alike.end()) {
        step.twin = *found;
        step.may_share_kernel = !backend_->device() && MayShareKernel(*plan_->steps_[*found].node, node);
      } else if (alike.size() < kMostAlike) {
        alike.push_back(at);
      }
    }
  }

  // The walker refuses the nodes that only its sizes show to be such.
  absl::Status CheckFallbacks() {
    std::string refusals;
    for (const Step& step : plan_->steps_) {
      const Node& node = *step.node;
      if (plan_->around_.options->allow_fallback || step.kind != Kind::kKernel || step.support.ok()) continue;
      if (!HasKnownSizes(node) || ResultsOf(step)[0].follows_from_sizes || !CountsAsFallback(node)) continue;
      if (std::ranges::all_of(node.results(), IsEverywhere)) continue;
      absl::StrAppend(&refusals, refusals.empty() ? "" : ", ", node.Describe(), " (", step.support.message(), ")");
    }
    return refusals.empty() ? absl::OkStatus() : FallbackRefusal(*backend_, refusals);
  }

  SymbolicPlan* plan_;
  const Backend* backend_;
  HashMap<const Value*, int> positions_;
  DimScope scope_;
};

SymbolicPlan::SymbolicPlan() = default;
SymbolicPlan::~SymbolicPlan() = default;

absl::StatusOr<std::unique_ptr<SymbolicPlan>> SymbolicPlan::Build(std::unique_ptr<Graph> graph,
                                                                  Surroundings surroundings) {
  auto plan = std::make_unique<SymbolicPlan>();
  plan->graph_ = std::move(graph);
  plan->around_ = std::move(surroundings);
  ABSL_RETURN_IF_ERROR(SymbolicPlanBuilder(*plan).Run());
  return plan;
}

absl::Status SymbolicPlan::Run(absl::Span<const Datum> inputs, std::vector<Datum>& outputs, Profile* profile) const {
  const auto lease = walkers_.Take();
  // A walker that an exception has torn may be left in any state, and so is not given back.
  std::unique_ptr<Walker> walker = *lease ? std::move(*lease) : std::make_unique<Walker>(*this);
  const absl::Status status = walker->Run(inputs, outputs, profile);
  if (status.ok() && around_.report && !is_reported_.test_and_set()) around_.report(walker->Summary());
  *lease = std::move(walker);
  return status;
}

void SymbolicPlan::Anticipate(absl::Span<const Datum> inputs) const {
  const auto lease = walkers_.Take();
  if (*lease) return;
  auto walker = std::make_unique<Walker>(*this);
  walker->Anticipate(inputs);
  *lease = std::move(walker);
}

bool HasDecomposition(const Node& node) {
  return (node.op().def().decompose && !node.Is<ops::Opaque>()) || HasSchemaDecomposition(node);
}

}  // namespace graphopt
