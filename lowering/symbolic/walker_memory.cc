// Where the values of a walker lie.
#include <algorithm>
#include <cstring>

#include "graphopt/lowering/layouts.h"
#include "ir/eval/work.h"
#include "ir/ops/common/strided.h"
#include "lowering/layout/reordering.h"
#include "lowering/runtime/plan.h"
#include "lowering/symbolic/walker.h"

namespace graphopt {

void* Walker::MemoryOf(Slot& slot) {
  // No kernel reads or writes an empty tensor, but on the host it may reckon with its address.
  if (slot.bytes == 0) return slot.planned->is_on_device ? nullptr : &slot;
  if (!slot.memory) slot.memory = const_cast<void*>(slot.tensor->data());
  return slot.memory;
}

absl::Status Walker::Place(Slot& slot, bool is_on_device) {
  if (slot.placed_in == run_ || slot.bytes == 0) return absl::OkStatus();
  const std::optional<SymbolicPlan::Part>& part = slot.planned->part;
  if (!part || part->whole == kNone) return Allocate(slot, slot.bytes, is_on_device);
  Slot& whole = slots_[part->whole];
  if (whole.placed_in != run_) {
    const int64_t bytes = slot.bytes / slot.value->type().dim(part->axis).value() * part->whole_length;
    ABSL_RETURN_IF_ERROR(Allocate(whole, bytes, is_on_device));
  }
  const int64_t offset = slot.value->strided_layout()->offset.value() * ElementSize(slot.value->type().dtype);
  slot.memory = static_cast<char*>(whole.memory) + offset;
  slot.block = whole.block;
  return absl::OkStatus();
}

absl::Status Walker::Allocate(Slot& slot, int64_t bytes, bool is_on_device) {
  const SymbolicPlan::Slot& planned = *slot.planned;
  slot.placed_in = run_;
  if (planned.output != kNone) {
    const DType dtype = slot.value->type().dtype;
    if (std::exchange(slot.output_version, arguments_version_) != arguments_version_) {
      slot.output_sizes = EvaluateAll(planned.output_sizes, arguments_);
    }
    const std::optional<Sizes>& sizes = slot.output_sizes;
    // They differ if a reshape on the way there is going to fail.
    if (sizes && CountElements(*sizes) == bytes / ElementSize(dtype)) {
      ABSL_RETURN_IF_ERROR(CheckMemory("an output", static_cast<double>(bytes), plan_->around_.options->limits));
      slot.memory = PrepareOutput(dtype, *sizes, inputs_, (*outputs_)[planned.output]).mutable_data();
      slot.block = nullptr;
      return absl::OkStatus();
    }
  }
  ABSL_ASSIGN_OR_RETURN(slot.block,
                        (is_on_device ? on_device_ : on_host_).Take(bytes, now_, std::max(planned.last_use, now_)));
  slot.memory = slot.block->memory.get();
  return absl::OkStatus();
}

// A result takes the block of an operand that nothing reads after this step, nor in it but as that operand.
void Walker::TakeOverOperands(const Step& step) {
  for (const auto [index, which] : step.kernel->may_overwrite) {
    if (step.planned->operands[index] == kNone) continue;
    const Slot& operand = OperandOf(step, index);
    Slot& result = ResultsOf(step)[which];
    Block* const block = operand.block;
    if (!block || block->busy_until != now_ || operand.memory != block->memory.get() || operand.bytes != result.bytes ||
        operand.value->strided_layout() || result.placed_in == run_ || result.planned->part ||
        result.planned->output != kNone) {
      continue;
    }
    const auto lies_there = [&](int other) { return OperandOf(step, other).block == block; };
    if (std::ranges::count_if(step.read, lies_there) != 1) continue;
    // Past this step even for a result that nothing reads, so that no second one takes the same memory.
    block->busy_until = std::max(result.planned->last_use, now_ + 1);
    result.block = block;
    result.memory = operand.memory;
    result.placed_in = run_;
  }
}

// Row-major, on the host, and good until the step ends.
absl::StatusOr<Tensor> Walker::Read(Slot& slot) {
  if (slot.tensor) return *slot.tensor;
  const Value& value = *slot.value;
  if (slot.bytes == 0) return Tensor(value.type().dtype, slot.sizes);
  Tensor tensor = Tensor::Borrow(value.type().dtype, slot.sizes, slot.memory);
  if (slot.planned->is_on_device) {
    tensor = Tensor(tensor.dtype(), tensor.sizes());
    ABSL_RETURN_IF_ERROR(device_->Download(slot.memory, tensor.mutable_data(), slot.bytes));
  }
  if (value.layout().empty() && !value.strided_layout()) return tensor;
  return ReadWindow(tensor, {0, Strides(value)}, tensor.sizes());
}

// `tensor` is row-major. It `is_new` if nothing else has its elements.
absl::Status Walker::Write(Slot& slot, Tensor tensor, bool is_new) {
  const Value& value = *slot.value;
  if (slot.bytes == 0) return absl::OkStatus();
  if (slot.planned->is_on_device) {
    const Tensor placed = Reordered(tensor, {}, value.layout());
    ABSL_RETURN_IF_ERROR(Place(slot, true));
    ABSL_RETURN_IF_ERROR(device_->Upload(placed.bytes().data(), slot.memory, slot.bytes));
    return device_->Wait();
  }
  if (is_new && value.layout().empty() && !value.strided_layout()) {
    Keep(slot, std::move(tensor));
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(Place(slot, false));
  Tensor target = Tensor::Borrow(tensor.dtype(), tensor.sizes(), slot.memory);
  CopyWindow(tensor, {0, RowMajorStrides(tensor.sizes())}, target, {0, Strides(value)}, tensor.sizes());
  return absl::OkStatus();
}

void Walker::Keep(Slot& slot, Tensor tensor) {
  for (const auto& [holder, block] : kept_) {
    if (block.busy_until < now_) holder->own = {};
  }
  slot.own = std::move(tensor);
  slot.tensor = &slot.own;
  slot.block = &kept_.emplace_back(&slot, Block{.busy_until = slot.planned->last_use}).second;
}

absl::Status Walker::DeliverOutputs() {
  for (size_t i = 0; i < plan_->outputs_.size(); ++i) {
    Slot& slot = slots_[plan_->outputs_[i]];
    Datum& output = (*outputs_)[i];
    const DType dtype = slot.value->type().dtype;
    const Sizes& sizes = slot.sizes;
    // A kept tensor goes to one output, and only if nothing else lies in it.
    const auto shares_block = [&](int other) { return slots_[other].block == slot.block; };
    if (slot.tensor == &slot.own && !slot.is_known && !CanHold(output, dtype, sizes, inputs_) &&
        std::ranges::none_of(absl::MakeSpan(plan_->outputs_).first(i), shares_block)) {
      output = slot.own;
      continue;
    }
    Tensor& target = PrepareOutput(dtype, sizes, inputs_, output);
    if (slot.bytes == 0 || target.data() == slot.memory) continue;
    std::memcpy(target.mutable_data(), slot.tensor ? slot.tensor->data() : slot.memory, slot.bytes);
  }
  return absl::OkStatus();
}

}  // namespace graphopt
