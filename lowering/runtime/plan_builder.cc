// Making a plan: a kernel for each node, and a place for each value.
#include <algorithm>

#include "graphopt/ir/ops/slicing.h"
#include "ir/support/hash_map.h"
#include "lowering/interpreter_kernel.h"
#include "lowering/layout/reordering.h"
#include "lowering/placement/transfers.h"
#include "lowering/runtime/collective_kernels.h"
#include "lowering/runtime/memory_plan.h"
#include "lowering/runtime/plan.h"
#include "lowering/runtime/timing.h"

namespace graphopt {
namespace {

int64_t BytesOf(const Value* value) { return CountOf(value) * ElementSize(value->type().dtype); }

}  // namespace

class PlanBuilder {
 public:
  PlanBuilder(Plan& plan, const Backend& backend, WeightCache& weights, bool allow_fallback)
      : plan_(&plan), backend_(&backend), weights_(&weights), allow_fallback_(allow_fallback) {}

  absl::Status Run() {
    const Graph& graph = *plan_->graph_;
    const int64_t num_inputs = std::ssize(graph.inputs()) - plan_->num_variables_;
    for (const Value* input : graph.inputs().first(num_inputs)) Define(input, {Kind::kInput, input->index()});
    for (const Value* input : variables()) {
      Define(input, {Kind::kVariable, input->index() - num_inputs});
      StorageOf(input).lifetime.last = -1;
    }
    for (const Node& node : graph.nodes()) ABSL_RETURN_IF_ERROR(AddNode(node));
    if (!refusals_.empty()) return FallbackRefusal(*backend_, refusals_);
    for (const Value* output : graph.outputs()) {
      if (!IsEverywhere(output)) StorageOf(output).lifetime.last = kForever;
    }
    UpdateVariablesInPlace();
    ReuseDeadOperands();
    ABSL_RETURN_IF_ERROR(PlaceOutputs());
    ABSL_RETURN_IF_ERROR(CopyIntoVariables());
    PlaceInArena();
    for (Pending& step : steps_) EmitStep(step);
    for (const auto& [from, to, bytes] : copies_) {
      plan_->copies_.push_back({Emit(from), Emit(to), bytes, IsOnDevice(to)});
      plan_->leaves_device_busy_ |= IsOnDevice(to);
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
    // How many operands of the last step that reads it lie in it.
    int last_reads = 0;
  };
  struct Home {
    size_t storage;
    int64_t offset = 0;
  };
  struct Pending {
    const Node* node;
    Kernel kernel;
    bool is_interpreted;
    std::string fallback;
    // Where each operand lies; nothing for one that the kernel does not read.
    std::vector<std::optional<Home>> operands;
    std::optional<Home> scratch;
  };
  struct PendingCopy {
    Home from;
    Home to;
    int64_t bytes;
  };

  absl::Span<Value* const> variables() const { return plan_->graph_->inputs().last(plan_->num_variables_); }
  absl::Span<Value* const> next_values() const { return plan_->graph_->outputs().last(plan_->num_variables_); }
  int now() const { return static_cast<int>(steps_.size()); }

  Home NewStorage(Place place, int64_t bytes, std::string name) {
    storage_.push_back({place, {bytes, now(), now()}, std::move(name), storage_.size()});
    return {storage_.size() - 1};
  }
  void Define(const Value* value, Place place) { homes_[value] = NewStorage(place, BytesOf(value), value->name()); }
  Storage& StorageOf(Home home) { return storage_[storage_[home.storage].host]; }
  Storage& StorageOf(const Value* value) { return StorageOf(homes_.at(value)); }
  bool FillsItsStorage(const Value* value) { return BytesOf(value) == StorageOf(value).lifetime.bytes; }
  static bool IsTemporary(const Storage& storage) {
    return storage.place.kind == Kind::kArena || storage.place.kind == Kind::kBlock;
  }
  bool IsOnDevice(Home home) {
    const Kind kind = StorageOf(home).place.kind;
    return kind == Kind::kBlock || kind == Kind::kUpload || (kind == Kind::kVariable && plan_->device_);
  }

  // A value that is everywhere gets its home on each side when it is first needed there.
  absl::StatusOr<Home> HomeOf(const Value* value, bool on_device) {
    if (!IsEverywhere(value)) return homes_.at(value);
    if (const auto found = constants_.find({value, on_device}); found != constants_.end()) return found->second;
    const Value* source = value->ProducedBy<Reorder>() ? value->producer()->operand(0) : value;
    const Tensor tensor = CountOf(value) == 0 ? Tensor(value->type().dtype, {0}) : *source->constant();
    const std::string form = ToString(value->layout());
    const auto in_layout = [&] { return CountOf(value) == 0 ? tensor : Reordered(tensor, {}, value->layout()); };
    Place place;
    if (on_device) {
      place = {Kind::kUpload, std::ssize(plan_->uploads_)};
      ABSL_ASSIGN_OR_RETURN(plan_->uploads_.emplace_back(), weights_->Upload(*plan_->device_, tensor, form, in_layout));
    } else {
      place = {Kind::kConstant, std::ssize(plan_->constants_)};
      plan_->constants_.push_back(source == value ? tensor : weights_->Get(tensor, form, in_layout));
    }
    return constants_[{value, on_device}] = NewStorage(place, BytesOf(value), value->name());
  }

  absl::Status AddNode(const Node& node) {
    if (std::ranges::all_of(node.results(), IsEverywhere)) return absl::OkStatus();
    const absl::Status status = AddStep(node);
    return status.ok() ? status : WithContext(node.Describe(), status);
  }

  // OK, or why the node runs on the interpreter.
  absl::Status RunsOnBackend(const Node& node) {
    ABSL_RETURN_IF_ERROR(backend_->Supports(node));
    const auto is_on_host = [&](const Value* operand) {
      return operand && !IsEverywhere(operand) && !IsOnDevice(homes_.at(operand));
    };
    if (plan_->device_ && std::ranges::any_of(node.operands(), is_on_host))
      return Unsupported("that spares a transfer");
    return absl::OkStatus();
  }

  absl::Status AddStep(const Node& node) {
    const bool transfers = node.Is<ToDevice, ToHost>();
    const absl::Status support = transfers ? absl::OkStatus() : RunsOnBackend(node);
    if (!support.ok() && !allow_fallback_ && CountsAsFallback(node)) {
      absl::StrAppend(&refusals_, refusals_.empty() ? "" : ", ", node.Describe(), " (", support.message(), ")");
    }
    Pending step{&node, {}, !support.ok(), std::string(support.message())};
    if (IsCollective(node)) {
      step = {&node, CollectiveKernel(node), /*is_interpreted=*/true};
    } else if (transfers || step.is_interpreted) {
      step.kernel = transfers ? TransferKernel(node, *plan_->device_) : InterpreterKernel(node);
    } else {
      WeightCache own = weights_->ForNode();
      ABSL_ASSIGN_OR_RETURN(step.kernel, backend_->Compile(node, own));
    }
    Kernel& kernel = step.kernel;
    const bool on_device = plan_->device_ && !step.is_interpreted;
    if (!kernel.run) {
      ABSL_ASSIGN_OR_RETURN(const Home viewed, HomeOf(node.operand(0), on_device));
      kernel.view_offsets.resize(node.num_results());
      for (const Value* result : node.results())
        homes_[result] = {viewed.storage, viewed.offset + kernel.view_offsets[result->index()]};
      return absl::OkStatus();
    }
    step.operands.resize(node.num_operands());
    std::vector<bool> is_unread(node.num_operands());
    for (const int index : kernel.unread) {
      if (index < node.num_operands()) is_unread[index] = true;
    }
    for (int i = 0; i < node.num_operands(); ++i) {
      if (!node.operand(i) || is_unread[i]) continue;
      ABSL_ASSIGN_OR_RETURN(step.operands[i], HomeOf(node.operand(i), on_device));
      Storage& read = StorageOf(*step.operands[i]);
      read.last_reads = read.lifetime.last == now() ? read.last_reads + 1 : 1;
      // An upload may read at any time before the run ends.
      read.lifetime.last = std::max(read.lifetime.last, node.Is<ToDevice>() ? kForever : now());
    }
    const Place temporary{on_device && !node.Is<ToHost>() ? Kind::kBlock : Kind::kArena};
    for (const Value* result : node.results()) Define(result, BytesOf(result) == 0 && on_device ? Place{} : temporary);
    // What has a strided layout and is no view lies within the result of the Concat that reads it.
    for (int index = 0; node.Is<ops::Concat>() && index < node.num_operands(); ++index) {
      const StridedLayout* strided = node.operand(index)->strided_layout();
      if (!strided) continue;
      const int64_t offset = strided->offset.value() * ElementSize(node.result()->type().dtype);
      Storage& own = StorageOf(node.operand(index));
      Lifetime& whole = StorageOf(node.result()).lifetime;
      whole.first = std::min(whole.first, own.lifetime.first);
      own.place = {};
      step.operands[index] = homes_[node.operand(index)] = {homes_.at(node.result()).storage, offset};
    }
    if (kernel.scratch_bytes > 0) step.scratch = NewStorage(temporary, kernel.scratch_bytes, "scratch");
    if (on_device) plan_->leaves_device_busy_ = !node.Is<ToHost>();
    steps_.push_back(std::move(step));
    return absl::OkStatus();
  }

  // Whether step `at` is the last to read the storage of an operand, and may write all of it as a result.
  bool MayOverwrite(int at, Kernel::Overwrite overwrite) {
    const Pending& step = steps_[at];
    const Value* operand = step.node->operand(overwrite.operand);
    const Value* result = step.node->result(overwrite.result);
    if (!step.operands[overwrite.operand] || IsEverywhere(operand)) return false;
    const Storage& storage = StorageOf(operand);
    return storage.lifetime.last == at && storage.last_reads == 1 && FillsItsStorage(operand) &&
           FillsItsStorage(result) && BytesOf(operand) == BytesOf(result) && StorageOf(result).lifetime.first == at;
  }

  // A next value is computed in its variable's memory if nothing reads the old one by then.
  void UpdateVariablesInPlace() {
    for (size_t i = 0; i < variables().size(); ++i) {
      const Value* next = next_values()[i];
      if (IsEverywhere(next) || !IsTemporary(StorageOf(next)) || !FillsItsStorage(next)) continue;
      Storage& variable = StorageOf(variables()[i]);
      Storage& computed = StorageOf(next);
      const int at = computed.lifetime.first;
      const auto joins_them = [&](Kernel::Overwrite overwrite) {
        const std::optional<Home>& read = steps_[at].operands[overwrite.operand];
        return read && &StorageOf(*read) == &variable &&
               &StorageOf(steps_[at].node->result(overwrite.result)) == &computed && MayOverwrite(at, overwrite);
      };
      if (variable.lifetime.last < at || std::ranges::any_of(steps_[at].kernel.may_overwrite, joins_them)) {
        computed.place = variable.place;
      }
    }
  }

  void ReuseDeadOperands() {
    for (int at = 0; at < now(); ++at) {
      const Node& node = *steps_[at].node;
      for (const Kernel::Overwrite overwrite : steps_[at].kernel.may_overwrite) {
        if (!MayOverwrite(at, overwrite)) continue;
        Storage& operand = StorageOf(node.operand(overwrite.operand));
        Storage& result = StorageOf(node.result(overwrite.result));
        if (!IsTemporary(operand) || !IsTemporary(result)) continue;
        // Past this step even for a result that nothing reads, so that no second one takes the same memory.
        operand.lifetime.last = std::max(result.lifetime.last, at + 1);
        operand.last_reads = result.last_reads;
        result.host = operand.host;
      }
    }
  }

  // An output that a step computes goes straight into the caller's buffer.
  absl::Status PlaceOutputs() {
    const absl::Span<Value* const> outputs = plan_->graph_->outputs();
    for (const Value* output : outputs.first(outputs.size() - plan_->num_variables_)) {
      const Place place{Kind::kOutput, std::ssize(plan_->outputs_)};
      plan_->outputs_.push_back({output->type().dtype, SizesOf(output)});
      if (BytesOf(output) == 0) continue;
      ABSL_ASSIGN_OR_RETURN(const Home home, HomeOf(output, false));
      if (IsTemporary(StorageOf(home)) && FillsItsStorage(output)) {
        StorageOf(home).place = place;
      } else {
        copies_.push_back({home, NewStorage(place, BytesOf(output), output->name()), BytesOf(output)});
      }
    }
    return absl::OkStatus();
  }

  absl::Status CopyIntoVariables() {
    std::vector<PendingCopy> last;
    for (size_t i = 0; i < variables().size(); ++i) {
      const int64_t bytes = BytesOf(variables()[i]);
      if (bytes == 0) continue;
      ABSL_ASSIGN_OR_RETURN(Home from, HomeOf(next_values()[i], plan_->device_));
      const Place source = StorageOf(from).place;
      if (source.kind == Kind::kVariable && std::cmp_equal(source.index, i)) continue;
      // That variable may get its own next value first.
      if (source.kind == Kind::kVariable) {
        const Home staged = NewStorage({plan_->device_ ? Kind::kBlock : Kind::kArena}, bytes, variables()[i]->name());
        copies_.push_back({std::exchange(from, staged), staged, bytes});
      }
      last.push_back({from, homes_.at(variables()[i]), bytes});
    }
    copies_.insert(copies_.end(), last.begin(), last.end());
    return absl::OkStatus();
  }

  // The storage of one kind that needs memory of its own, with its lifetimes cut to the steps.
  std::pair<std::vector<Storage*>, std::vector<Lifetime>> Temporaries(Kind kind) {
    const int last_step = std::max(now() - 1, 0);
    std::vector<Storage*> found;
    std::vector<Lifetime> lifetimes;
    for (size_t i = 0; i < storage_.size(); ++i) {
      if (storage_[i].host != i || storage_[i].place.kind != kind) continue;
      const auto [bytes, first, last] = found.emplace_back(&storage_[i])->lifetime;
      lifetimes.push_back({bytes, std::min(first, last_step), std::min(last, last_step)});
    }
    return {std::move(found), std::move(lifetimes)};
  }

  // The summary shows a device's blocks as if they followed the host's memory.
  void PlaceInArena() {
    PlanSummary& summary = plan_->summary_;
    const auto report = [&](const Storage& storage, const Lifetime& lifetime, int64_t offset) {
      summary.buffers.push_back({storage.name, offset, lifetime.bytes, lifetime.first, lifetime.last});
    };
    const auto [on_host, host_lifetimes] = Temporaries(Kind::kArena);
    const MemoryPlan memory = PlanMemory(host_lifetimes);
    for (size_t i = 0; i < on_host.size(); ++i) {
      report(*on_host[i], host_lifetimes[i], on_host[i]->place.index = memory.offsets[i]);
    }
    const auto [on_device, device_lifetimes] = Temporaries(Kind::kBlock);
    const BlockPlan blocks = PlanBlocks(device_lifetimes);
    Sizes starts = {memory.arena_bytes};
    for (const int64_t bytes : blocks.block_bytes) starts.push_back(starts.back() + bytes);
    for (size_t i = 0; i < on_device.size(); ++i) {
      report(*on_device[i], device_lifetimes[i], starts[on_device[i]->place.index = blocks.blocks[i]]);
    }
    plan_->host_bytes_ = memory.arena_bytes;
    plan_->block_bytes_ = blocks.block_bytes;
    summary.arena_bytes = starts.back();
    summary.peak_live_bytes = memory.peak_live_bytes + blocks.peak_live_bytes;
  }

  // Appends a place to the plan's table, and returns its position.
  size_t Emit(std::optional<Home> home) {
    Place place = home ? StorageOf(*home).place : Place{};
    place.offset = home ? home->offset : 0;
    if (place.kind == Kind::kInput || place.kind == Kind::kOutput) plan_->external_.push_back(plan_->places_.size());
    plan_->places_.push_back(place);
    return plan_->places_.size() - 1;
  }

  void EmitStep(Pending& pending) {
    const Node& node = *pending.node;
    Kernel& kernel = pending.kernel;
    const StepInfo info =
        WithWork({std::string(node.op().name()), node.Describe(), kernel.implementation, pending.fallback}, node);
    if (!kernel.fault.empty()) plan_->faults_.push_back(absl::StrCat(node.Describe(), ": ", kernel.fault));
    Plan::Step step{std::make_shared<const StepInfo>(info), std::move(kernel.run), pending.is_interpreted,
                    static_cast<int32_t>(plan_->faults_.size()), plan_->places_.size()};
    for (const std::optional<Home>& operand : pending.operands) Emit(operand);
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
  HashMap<const Value*, Home> homes_;
  // By the value, and by whether it is the copy on the device.
  HashMap<std::pair<const Value*, bool>, Home> constants_;
  std::vector<Pending> steps_;
  std::vector<PendingCopy> copies_;
  std::string refusals_;
};

absl::StatusOr<std::unique_ptr<Plan>> Plan::Build(std::unique_ptr<Graph> graph, const Backend& backend,
                                                  WeightCache& weights, int num_variables, bool allow_fallback) {
  auto plan = std::make_unique<Plan>();
  plan->graph_ = std::move(graph);
  plan->device_ = backend.device();
  plan->num_variables_ = num_variables;
  for (int i = 0; i < num_variables; ++i) {
    const Value* variable = plan->graph_->inputs().last(num_variables)[i];
    ABSL_RETURN_IF_ERROR(CheckNextValue(*variable, plan->graph_->outputs().last(num_variables)[i]->type()));
  }
  ABSL_RETURN_IF_ERROR(PlanBuilder(*plan, backend, weights, allow_fallback).Run());
  return plan;
}

}  // namespace graphopt
