// Making a plan: a kernel for each node, and a place for each value.
#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/lowering/layouts.h"
#include "lowering/memory_plan.h"
#include "lowering/plan.h"

namespace graphopt {
namespace {

int64_t BytesOf(const Value* value) { return Product(value->type().dims()).value() * ElementSize(value->type().dtype); }

}  // namespace

bool CountsAsFallback(const Node& node) {
  const auto is_shape = [](const Value* value) {
    if (!value) return true;
    const Type& type = value->type();
    return !IsFloat(type.dtype) && type.is_static() && Product(type.dims()).value() <= Type::kMaxContents;
  };
  return !std::ranges::all_of(node.operands(), is_shape) || !std::ranges::all_of(node.results(), is_shape);
}

class PlanBuilder {
 public:
  PlanBuilder(Plan& plan, const Backend& backend, WeightCache& weights, bool allow_fallback)
      : plan_(&plan), backend_(&backend), weights_(&weights), allow_fallback_(allow_fallback) {}

  absl::Status Run() {
    const Graph& graph = *plan_->graph_;
    for (const Value* input : graph.inputs()) Define(input, {Kind::kInput, input->index()});
    for (const Node& node : graph.nodes()) ABSL_RETURN_IF_ERROR(AddNode(node));
    if (!refusals_.empty()) {
      return Unsupported("backend ", backend_->name(), " cannot run ", refusals_,
                         "; allow the fallback to the interpreter");
    }
    for (const Value* output : graph.outputs()) StorageOf(output).lifetime.last = kForever;
    ReuseDeadOperands();
    const std::vector<const Value*> copied = PlaceOutputs();
    PlaceInArena();
    for (Pending& step : steps_) EmitStep(step);
    for (size_t i = 0; i < copied.size(); ++i) {
      if (copied[i]) plan_->outputs_[i].source = Emit(homes_.at(copied[i]));
    }
    return absl::OkStatus();
  }

 private:
  using Place = Plan::Place;
  using Kind = Place::Kind;
  static constexpr int kForever = std::numeric_limits<int>::max();

  // The memory of a value and of its views.
  struct Storage {
    Place place;
    Lifetime lifetime;
    std::string name;
    // The storage that it has taken over, or itself.
    size_t host;
  };
  struct Home {
    size_t storage;
    int64_t offset = 0;
  };
  struct Pending {
    const Node* node;
    Kernel kernel;
    std::string fallback;
    std::optional<Home> scratch;
  };

  size_t NewStorage(Place place, int64_t bytes, std::string name) {
    const int now = static_cast<int>(steps_.size());
    storage_.push_back({place, {bytes, now, now}, std::move(name), storage_.size()});
    return storage_.size() - 1;
  }
  void Define(const Value* value, Place place) { homes_[value] = {NewStorage(place, BytesOf(value), value->name())}; }
  void DefineConstant(const Value* value, Tensor tensor) {
    Define(value, {Kind::kConstant, std::ssize(plan_->constants_)});
    plan_->constants_.push_back(std::move(tensor));
  }
  Storage& StorageOf(const Value* value) { return storage_[storage_[homes_.at(value).storage].host]; }
  bool FillsItsStorage(const Value* value) { return BytesOf(value) == StorageOf(value).lifetime.bytes; }

  absl::Status AddNode(const Node& node) {
    const Values results = node.results();
    if (const auto* constant = node.As<ops::Constant>()) {
      DefineConstant(node.result(), constant->value);
    } else if (node.Is<Reorder>() && node.operand(0)->constant()) {
      const Tensor& tensor = *node.operand(0)->constant();
      DefineConstant(node.result(), weights_->Get(tensor, ToString(node.result()->layout()),
                                                  [&] { return Reordered(tensor, {}, node.result()->layout()); }));
    } else if (std::ranges::all_of(results, [](const Value* result) { return BytesOf(result) == 0; })) {
      for (const Value* result : results) DefineConstant(result, Tensor(result->type().dtype, {0}));
    } else {
      return AddStep(node);
    }
    return absl::OkStatus();
  }

  absl::Status AddStep(const Node& node) {
    const absl::Status support = backend_->Supports(node);
    absl::StatusOr<Kernel> kernel = support.ok() ? backend_->Compile(node, *weights_) : InterpreterKernel(node);
    if (!kernel.ok()) return WithContext(node.Describe(), kernel.status());
    if (!support.ok() && !allow_fallback_ && CountsAsFallback(node)) {
      absl::StrAppend(&refusals_, refusals_.empty() ? "" : ", ", node.Describe(), " (", support.message(), ")");
    }
    if (!kernel->run) {
      const Home viewed = homes_.at(node.operand(0));
      kernel->view_offsets.resize(node.num_results());
      for (const Value* result : node.results())
        homes_[result] = {viewed.storage, viewed.offset + kernel->view_offsets[result->index()]};
      return absl::OkStatus();
    }
    for (const Value* operand : node.operands()) {
      if (operand) StorageOf(operand).lifetime.last = static_cast<int>(steps_.size());
    }
    for (const Value* result : node.results()) Define(result, {Kind::kArena});
    for (const auto& [index, offset] : kernel->written_into_result) {
      Storage& own = StorageOf(node.operand(index));
      Lifetime& whole = StorageOf(node.result()).lifetime;
      whole.first = std::min(whole.first, own.lifetime.first);
      own.place = {};
      homes_[node.operand(index)] = {homes_.at(node.result()).storage, offset};
    }
    std::optional<Home> scratch;
    if (kernel->scratch_bytes > 0) scratch = Home{NewStorage({Kind::kArena}, kernel->scratch_bytes, "scratch")};
    steps_.push_back({&node, *std::move(kernel), std::string(support.message()), scratch});
    return absl::OkStatus();
  }

  void ReuseDeadOperands() {
    for (int now = 0; now < std::ssize(steps_); ++now) {
      const Node& node = *steps_[now].node;
      for (const auto [index, taker] : steps_[now].kernel.may_overwrite) {
        Storage& result = StorageOf(node.result(taker));
        Storage& operand = StorageOf(node.operand(index));
        bool is_free = operand.place.kind == Kind::kArena && operand.lifetime.last == now &&
                       FillsItsStorage(node.operand(index)) && FillsItsStorage(node.result()) &&
                       operand.lifetime.bytes == result.lifetime.bytes;
        // The node may read the same memory as another operand too.
        for (int other = 0; other < node.num_operands(); ++other) {
          is_free &= other == index || !node.operand(other) || &StorageOf(node.operand(other)) != &operand;
        }
        if (!is_free) continue;
        operand.lifetime.last = result.lifetime.last;
        result.host = operand.host;
        break;
      }
    }
  }

  // An output that a step computes goes straight into the caller's buffer. Returns the others.
  std::vector<const Value*> PlaceOutputs() {
    std::vector<const Value*> copied;
    for (const Value* output : plan_->graph_->outputs()) {
      Place& place = StorageOf(output).place;
      const bool is_computed = place.kind == Kind::kArena && FillsItsStorage(output);
      if (is_computed) place = {Kind::kOutput, std::ssize(copied)};
      copied.push_back(is_computed || BytesOf(output) == 0 ? nullptr : output);
      plan_->outputs_.push_back({output->type().dtype, output->type().sizes()});
    }
    return copied;
  }

  void PlaceInArena() {
    std::vector<Storage*> placed;
    std::vector<Lifetime> lifetimes;
    for (size_t i = 0; i < storage_.size(); ++i) {
      if (storage_[i].host != i || storage_[i].place.kind != Kind::kArena) continue;
      Lifetime& lifetime = lifetimes.emplace_back(placed.emplace_back(&storage_[i])->lifetime);
      lifetime.last = std::min(lifetime.last, static_cast<int>(steps_.size()) - 1);
    }
    const MemoryPlan memory = PlanMemory(lifetimes);
    PlanSummary& summary = plan_->summary_;
    summary.arena_bytes = memory.arena_bytes;
    summary.peak_live_bytes = memory.peak_live_bytes;
    for (size_t i = 0; i < placed.size(); ++i) {
      placed[i]->place.index = memory.offsets[i];
      summary.buffers.push_back(
          {placed[i]->name, memory.offsets[i], lifetimes[i].bytes, lifetimes[i].first, lifetimes[i].last});
    }
  }

  // Appends a place to the plan's table, and returns its position.
  size_t Emit(std::optional<Home> home) {
    Place place = home ? storage_[storage_[home->storage].host].place : Place{};
    place.offset = home ? home->offset : 0;
    if (place.kind == Kind::kInput || place.kind == Kind::kOutput) plan_->external_.push_back(plan_->places_.size());
    plan_->places_.push_back(place);
    return plan_->places_.size() - 1;
  }

  void EmitStep(Pending& pending) {
    const Node& node = *pending.node;
    const StepInfo info{std::string(node.op().name()), node.Describe(), pending.kernel.implementation,
                        pending.fallback};
    Plan::Step step{std::make_shared<const StepInfo>(info), std::move(pending.kernel.run), plan_->places_.size()};
    for (int i = 0; i < node.num_operands(); ++i) {
      const bool is_read = node.operand(i) && std::ranges::count(pending.kernel.unread, i) == 0;
      Emit(is_read ? std::optional(homes_.at(node.operand(i))) : std::nullopt);
    }
    step.results = plan_->places_.size();
    for (const Value* result : node.results()) Emit(homes_.at(result));
    step.scratch = Emit(pending.scratch);
    plan_->steps_.push_back(std::move(step));
    plan_->summary_.steps.push_back(info);
  }

  Plan* plan_;
  const Backend* backend_;
  WeightCache* weights_;
  bool allow_fallback_;
  std::vector<Storage> storage_;
  absl::flat_hash_map<const Value*, Home> homes_;
  std::vector<Pending> steps_;
  std::string refusals_;
};

absl::StatusOr<std::unique_ptr<Plan>> Plan::Build(std::unique_ptr<Graph> graph, const Backend& backend,
                                                  WeightCache& weights, bool allow_fallback) {
  auto plan = std::make_unique<Plan>();
  plan->graph_ = std::move(graph);
  ABSL_RETURN_IF_ERROR(PlanBuilder(*plan, backend, weights, allow_fallback).Run());
  return plan;
}

}  // namespace graphopt
