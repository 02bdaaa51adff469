// Running the steps of a walker.
#include "lowering/symbolic/walker.h"

#include <algorithm>

#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/core.h"
#include "ir/graph/disputes.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/movement/extend_cache.h"
#include "ir/support/interruption.h"
#include "ir/types/copy_box.h"
#include "lowering/layout/caches.h"
#include "lowering/layout/reordering.h"
#include "lowering/placement/transfers.h"
#include "lowering/runtime/timing.h"
#include "lowering/symbolic/cache_tensors.h"

namespace graphopt {

Walker::Walker(const SymbolicPlan& plan)
    : plan_(&plan),
      backend_(plan.around_.backend),
      device_(backend_->device()),
      graph_(plan.graph_->Clone()),
      arguments_(plan.num_arguments_),
      on_host_(nullptr, plan.around_.options->limits),
      on_device_(device_, plan.around_.options->limits) {
  Values values(graph_->inputs().begin(), graph_->inputs().end());
  for (const Node& node : graph_->nodes()) std::ranges::copy(node.results(), std::back_inserter(values));
  slots_.reserve(values.size());
  for (const SymbolicPlan::Slot& planned : plan.slots_) {
    Slot& slot = slots_.emplace_back(&planned, values[slots_.size()]);
    const Tensor* constant = ConstantOf(slot.value);
    slot.is_known = constant || planned.contents;
    if (constant) slot.own = *constant;
    if (slot.is_known) slot.tensor = &slot.own;
    if (slot.value->type().is_static()) NoteNewType(slot);
  }
  for (const SymbolicPlan::Step& planned : plan.steps_) {
    steps_.push_back({&planned, slots_[planned.first_result].value->producer(), plan.around_.weights->ForNode()});
  }
}

absl::Status Walker::Run(absl::Span<const Datum> inputs, std::vector<Datum>& outputs, Profile* profile) {
  const SettledDisputes settled;
  ++run_;
  inputs_ = inputs;
  outputs_ = &outputs;
  profile_ = profile;
  on_host_.FreeAll();
  on_device_.FreeAll();
  outputs.resize(plan_->outputs_.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    Slot& slot = slots_[i];
    const Tensor& input = *(slot.tensor = &std::get<Tensor>(inputs[i]));
    slot.memory = nullptr;
    if (slot.sizes != input.sizes()) Retype(slot, input.type());
  }
  absl::Status status = RunSteps();
  // A fault on the device explains what went wrong after it.
  if (const absl::Status fault = AwaitDevice(); !fault.ok()) status = fault;
  if (status.ok()) status = DeliverOutputs();
  for (const auto& [slot, block] : kept_) slot->own = {};
  kept_.clear();
  return status;
}

absl::Status Walker::RunSteps() {
  if (device_) ABSL_RETURN_IF_ERROR(arena_.ReserveFault(*device_));
  for (now_ = 0; now_ < std::ssize(steps_); ++now_) {
    Step& step = steps_[now_];
    ABSL_RETURN_IF_ERROR(step.planned->kind == Kind::kSizes ? WorkOutSizes(step) : RunStep(step));
  }
  return absl::OkStatus();
}

absl::Status Walker::RunStep(Step& step) {
  using enum Step::Way;
  ABSL_RETURN_IF_ERROR(Interruption::Check());
  ABSL_RETURN_IF_ERROR(BindIfStale(step));
  for (Slot& result : ResultsOf(step)) {
    result.tensor = nullptr;
    // The parts of a Concat may have placed its result.
    if (result.placed_in != run_) result.block = nullptr, result.memory = nullptr;
  }
  if (step.way == kNotAtAll) return absl::OkStatus();
  if (step.way == kView) {
    Slot& viewed = OperandOf(step, 0);
    char* const memory = static_cast<char*>(viewed.is_known ? step.pointers[0] : MemoryOf(viewed));
    for (Slot& result : ResultsOf(step)) {
      result.memory = memory + step.kernel->view_offsets[result.value->index()];
      result.block = viewed.block;
      if (viewed.block) viewed.block->busy_until = std::max(viewed.block->busy_until, result.planned->last_use);
    }
    return absl::OkStatus();
  }
  const auto run = [&] {
    if (step.planned->kind == Kind::kCache) return step.node->Is<Append>() ? AppendToCache(step) : AmendCache(step);
    return step.way == kKernel ? RunKernel(step) : RunOnTensors(step);
  };
  if (!profile_) return run();
  return RunTimed(run, InfoOf(step), step.way == kKernel && step.planned->is_on_device ? device_ : nullptr, *profile_);
}

absl::Status Walker::RunKernel(Step& step) {
  const auto point = [&](size_t position, void* memory) {
    step.are_buffers_new |= std::exchange(step.pointers[position], memory) != memory;
  };
  for (const int index : step.read) point(index, MemoryOf(OperandOf(step, index)));
  TakeOverOperands(step);
  size_t position = step.node->num_operands();
  void* const* results = step.pointers.data() + position;
  for (Slot& result : ResultsOf(step)) {
    ABSL_RETURN_IF_ERROR(Place(result, result.planned->is_on_device));
    point(position++, MemoryOf(result));
  }
  if (step.kernel->scratch_bytes > 0) {
    Blocks& blocks = step.planned->is_on_device ? on_device_ : on_host_;
    ABSL_ASSIGN_OR_RETURN(const Block* scratch, blocks.Take(step.kernel->scratch_bytes, now_, now_));
    point(position, scratch->memory.get());
  }
  may_have_faulted_ |= !step.kernel->fault.empty();
  // A new block may have the handle of the one that it replaced.
  const bool are_new = step.are_buffers_new || step.bound_blocks != on_device_.generation();
  ABSL_RETURN_IF_ERROR(
      step.kernel->run({step.pointers.data(), results, step.pointers[position], are_new, arena_.fault(), now_ + 1}));
  step.are_buffers_new = false;
  step.bound_blocks = on_device_.generation();
  return absl::OkStatus();
}

absl::Status Walker::RunOnTensors(Step& step) {
  const Node& node = *step.planned->node;
  std::vector<Datum> results;
  if (step.way == Step::Way::kOwnResults) {
    for (const int index : step.read) step.pointers[index] = MemoryOf(OperandOf(step, index));
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> made, step.kernel->make_results({step.pointers.data()}));
    results.assign(made.begin(), made.end());
  } else {
    std::vector<Datum> operands(step.planned->operands.size());
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (step.planned->operands[i] == kNone) continue;
      ABSL_ASSIGN_OR_RETURN(operands[i], Read(OperandOf(step, i)));
    }
    const ProfileScope scope(profile_);
    if (step.way == Step::Way::kOwnPlan) {
      ABSL_RETURN_IF_ERROR(step.own_plan(operands, results));
    } else {
      ABSL_ASSIGN_OR_RETURN(results, Evaluate(node, operands));
      if (run_ == 1 && node.Is<ops::If>()) AnticipateBranches(node, absl::MakeSpan(operands).subspan(1));
    }
  }
  // The interpreter may hand on what it was given, but what a plan gives is its own.
  const bool are_new = step.way != Step::Way::kInterpreter || node.Is<ops::If>();
  for (Slot& slot : ResultsOf(step)) {
    if (slot.planned->value->num_uses() == 0 && slot.planned->binds.empty()) continue;
    Datum& result = results[slot.value->index()];
    const Type& expected = (step.finds_sizes ? slot.planned->value : slot.value)->type();
    Type given = TypeOf(result);
    if (!given.is_ranked() || Contradict(given, expected)) {
      if (slot.planned->value->num_uses() == 0) continue;
      return Invalid(node.Describe(), ": it gives ", given.ToString(), " in place of ", expected.ToString());
    }
    if (step.finds_sizes) Retype(slot, std::move(given));
    ABSL_RETURN_IF_ERROR(Write(slot, std::get<Tensor>(std::move(result)), are_new));
  }
  return absl::OkStatus();
}

absl::Status Walker::AmendCache(Step& step) {
  const Tensor& past = *OperandOf(step, 0).tensor;
  ABSL_ASSIGN_OR_RETURN(const Tensor update, Read(OperandOf(step, 1)));
  ABSL_ASSIGN_OR_RETURN(const Tensor starts, step.node->operand(2) ? Read(OperandOf(step, 2)) : Tensor::Ints({}));
  const auto moves = step.node->As<Amend>()->scatter.Moves(past.sizes(), update.sizes(), starts.ToInts());
  if (!moves.ok()) return WithContext(step.node->Describe(), moves.status());
  CacheTensor present = CopyToAmend(past, *moves);
  Tensor target = Tensor::Borrow(past.dtype(), past.sizes(), present.first);
  for (const auto [from, to, count] : *moves) CopyElements(update, from, target, to, count);
  Keep(ResultsOf(step)[0], std::move(present.tensor));
  ResultsOf(step)[0].memory = present.first;
  return absl::OkStatus();
}

absl::Status Walker::AppendToCache(Step& step) {
  const int64_t axis = step.node->As<Append>()->axis;
  const Tensor& past = *OperandOf(step, 0).tensor;
  Slot& present = ResultsOf(step)[0];
  Slot& recent = OperandOf(step, 1);
  ABSL_ASSIGN_OR_RETURN(const Tensor starts, step.node->operand(Append::kStarts)
                                                 ? Read(OperandOf(step, Append::kStarts))
                                                 : Tensor::Ints({}));
  const bool follows_past =
      starts.num_elements() == 0 || (present.sizes[axis] == past.size(axis) + recent.sizes[axis] &&
                                     std::ranges::count(starts.values<int64_t>(), past.size(axis)) == starts.size(0));
  auto [tensor, first, strides] = Lengthen(follows_past ? past : Tensor(past.dtype(), {0}), axis, present.sizes);
  if (!follows_past) {
    ABSL_ASSIGN_OR_RETURN(const Tensor given, Read(recent));
    const absl::Status filled = ops::ExtendCache::Fill(past, given, starts.values<int64_t>(), tensor);
    if (!filled.ok()) return WithContext(step.node->Describe(), filled);
  } else if (recent.bytes > 0) {
    const int64_t element = ElementSize(past.dtype());
    CopyBox(static_cast<const char*>(MemoryOf(recent)),
            recent.is_known ? RowMajorStrides(recent.sizes) : Strides(*recent.value),
            first + past.size(axis) * strides[axis] * element, strides, recent.sizes, element);
  }
  const StridedLayout* last = present.value->strided_layout();
  if (!last || !std::ranges::equal(last->strides, strides, [](const Dim& a, int64_t b) { return a == b; })) {
    graph_->SetStridedLayout(present.value, {ToDims(strides), 0});
    ++present.version;
  }
  Keep(present, std::move(tensor));
  present.memory = first;
  return absl::OkStatus();
}

absl::Status Walker::AwaitDevice() {
  if (!device_) return absl::OkStatus();
  if (!std::exchange(may_have_faulted_, false)) return device_->Wait();
  int32_t code = 0;
  ABSL_RETURN_IF_ERROR(device_->Download(arena_.fault(), &code, sizeof code));
  if (code == 0) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(arena_.ClearFault(*device_));
  const Step& step = steps_.at(code - 1);
  return Invalid(step.node->Describe(), ": ", step.kernel->fault);
}

const std::shared_ptr<const StepInfo>& Walker::InfoOf(Step& step) {
  if (!step.info || step.info->implementation != step.kernel->implementation || step.info->fallback != step.fallback) {
    const Node& node = *step.planned->node;
    step.info = std::make_shared<const StepInfo>(WithWork(
        {std::string(node.op().name()), node.Describe(), step.kernel->implementation, step.fallback}, *step.node));
  }
  return step.info;
}

PlanSummary Walker::Summary() {
  PlanSummary summary{.arena_bytes = on_host_.total_bytes() + on_device_.total_bytes(), .is_symbolic = true};
  for (Step& step : steps_) {
    if (step.way != Step::Way::kNotAtAll && step.way != Step::Way::kView) summary.steps.push_back(*InfoOf(step));
  }
  return summary;
}

}  // namespace graphopt
