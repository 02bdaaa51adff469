// Running a plan.
#include "lowering/runtime/plan.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_format.h"
#include "graphopt/lowering/layouts.h"
#include "ir/support/interruption.h"
#include "ir/support/pages.h"
#include "lowering/runtime/timing.h"

namespace graphopt {
namespace {

// The steps get their operands through the same table as their results.
void* AddressIn(const Tensor& tensor, int64_t offset) {
  return static_cast<char*>(const_cast<void*>(tensor.data())) + offset;
}

}  // namespace

bool CanHold(const Datum& output, DType dtype, const Sizes& sizes, absl::Span<const Datum> inputs) {
  const auto* given = std::get_if<Tensor>(&output);
  // A caller may feed the last run's output back in.
  const auto is_given = [&](const Datum& input) {
    const auto* tensor = std::get_if<Tensor>(&input);
    return tensor && (tensor->scattering() ? tensor->scattering()->first : tensor->data()) == given->data();
  };
  return given && given->dtype() == dtype && given->sizes() == sizes && !given->is_splat() && !given->scattering() &&
         std::ranges::none_of(inputs, is_given);
}

Tensor& PrepareOutput(DType dtype, const Sizes& sizes, absl::Span<const Datum> inputs, Datum& output) {
  if (!CanHold(output, dtype, sizes, inputs)) {
    output = dtype == DType::kString ? Tensor(dtype, sizes) : AllocateUnset(dtype, sizes);
  }
  return std::get<Tensor>(output);
}

absl::StatusOr<Pool<Plan::Context>::Lease> Plan::TakeContext(Arena& arena, const VariableStore* variables) const {
  using Kind = Place::Kind;
  ABSL_RETURN_IF_ERROR(arena.Reserve(host_bytes_, device_, block_bytes_));
  if (!faults_.empty()) ABSL_RETURN_IF_ERROR(arena.ReserveFault(*device_));
  Pool<Context>::Lease context = contexts_.Take();
  const std::pair generations(arena.generation(), variables ? variables->generation() : 0);
  if (context->generations == generations) return context;
  if (context->steps.empty()) context->steps = steps_;
  context->pointers.resize(places_.size());
  for (size_t i = 0; i < places_.size(); ++i) {
    const auto [kind, index, offset] = places_[i];
    void*& pointer = context->pointers[i];
    if (kind == Kind::kArena) pointer = arena.host() + index + offset;
    if (kind == Kind::kConstant) pointer = AddressIn(constants_[index], offset);
    if (kind == Kind::kVariable && variables) pointer = static_cast<char*>(variables->memory(index)) + offset;
    if (kind == Kind::kBlock) pointer = arena.block(index);
    if (kind == Kind::kUpload) pointer = uploads_[index].get();
  }
  context->generations = generations;
  context->is_bound = false;
  return context;
}

int64_t Plan::HostBytes() const {
  int64_t bytes = host_bytes_;
  for (const auto& [dtype, sizes] : outputs_) bytes += CountElements(sizes).value_or(0) * ElementSize(dtype);
  return bytes;
}

absl::Status Plan::Reserve(Arena& arena) const { return TakeContext(arena, nullptr).status(); }

void Plan::PrepareOutputs(absl::Span<const Datum> inputs, std::vector<Datum>& outputs) const {
  outputs.resize(outputs_.size());
  for (size_t i = 0; i < outputs.size(); ++i) PrepareOutput(outputs_[i].dtype, outputs_[i].sizes, inputs, outputs[i]);
}

void Plan::PointAt(absl::Span<const Datum> inputs, const std::vector<Datum>& outputs, Context& context) const {
  for (const size_t i : external_) {
    const auto [kind, index, offset] = places_[i];
    const Datum& datum = kind == Place::Kind::kInput ? inputs[index] : outputs[index];
    context.pointers[i] = AddressIn(std::get<Tensor>(datum), offset);
  }
}

absl::Status Plan::WarmUp(Arena& arena) const {
  std::vector<Tensor> zeros;
  for (const Value* input : graph_->inputs()) zeros.push_back(AllocateAligned(input->type().dtype, SizesOf(input)));
  ABSL_ASSIGN_OR_RETURN(const VariableStore variables,
                        VariableStore::Of(absl::MakeSpan(zeros).last(num_variables_), device_));
  ABSL_ASSIGN_OR_RETURN(const Pool<Context>::Lease context,
                        TakeContext(arena, num_variables_ > 0 ? &variables : nullptr));
  const std::vector<Datum> inputs(zeros.begin(), zeros.end() - num_variables_);
  std::vector<Datum> outputs;
  PrepareOutputs(inputs, outputs);
  PointAt(inputs, outputs, *context);
  // A Gather on zeros reads one row of its table, which may be a mapped file.
  for (const Place& place : places_) {
    if (place.kind == Place::Kind::kConstant) TouchPages(constants_[place.index]);
  }
  // What is left to warm on the host is a fixed cost, which a longer run does not feel. A driver may build each kernel
  // when it is first started.
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
  bool all_ran = true;
  for (Step& step : context->steps) {
    if (step.is_interpreted) continue;
    if (!device_ && std::chrono::steady_clock::now() > end) break;
    // Zeros may be no valid input.
    all_ran &= step.RunOn(context->pointers.data(), true, arena.fault()).ok();
  }
  context->is_bound = all_ran;
  if (!faults_.empty()) ABSL_RETURN_IF_ERROR(arena.ClearFault(*device_));
  return device_ ? device_->Wait() : absl::OkStatus();
}

absl::Status Plan::RunSteps(Context& context, Arena& arena, Profile* profile) const {
  void** pointers = context.pointers.data();
  for (Step& step : context.steps) {
    // Variables are updated in place, so their run must not stop halfway.
    if (num_variables_ == 0) ABSL_RETURN_IF_ERROR(Interruption::Check());
    const auto run = [&] { return step.RunOn(pointers, !context.is_bound, arena.fault()); };
    ABSL_RETURN_IF_ERROR(profile ? RunTimed(run, step.info, step.is_interpreted ? nullptr : device_, *profile) : run());
  }
  context.is_bound = true;
  for (const auto [from, to, bytes, is_on_device] : copies_) {
    if (is_on_device) {
      ABSL_RETURN_IF_ERROR(device_->Copy(pointers[from], pointers[to], bytes));
    } else {
      std::memcpy(pointers[to], pointers[from], bytes);
    }
  }
  return absl::OkStatus();
}

absl::Status Plan::AwaitDevice(Arena& arena) const {
  if (faults_.empty()) return leaves_device_busy_ ? device_->Wait() : absl::OkStatus();
  int32_t code = 0;
  ABSL_RETURN_IF_ERROR(device_->Download(arena.fault(), &code, sizeof code));
  if (code == 0) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(arena.ClearFault(*device_));
  return Invalid(faults_.at(code - 1));
}

absl::Status Plan::Run(absl::Span<const Datum> inputs, std::vector<Datum>& outputs, VariableStore* variables,
                       Arena& arena, Profile* profile) const {
  ABSL_ASSIGN_OR_RETURN(const Pool<Context>::Lease context, TakeContext(arena, variables));
  PrepareOutputs(inputs, outputs);
  PointAt(inputs, outputs, *context);
  absl::Status status = RunSteps(*context, arena, profile);
  if (!device_) return status;
  // An upload may still be reading the caller's memory.
  if (!status.ok()) device_->Wait().IgnoreError();
  // A fault on the device explains what went wrong after it.
  absl::Status fault = AwaitDevice(arena);
  return fault.ok() ? status : fault;
}

std::string PlanSummary::ToString() const {
  std::string text =
      is_symbolic ? absl::StrCat("# for any sizes; its first run took ", arena_bytes, " bytes\n")
                  : absl::StrCat("# arena: ", arena_bytes, " bytes; most live at once: ", peak_live_bytes, " bytes\n");
  std::vector<std::string> born(steps.size() + 1);
  for (const Buffer& buffer : buffers) {
    absl::StrAppendFormat(&born[buffer.first_step], "       %s: %d bytes at %d, until step %d\n", Quoted(buffer.name),
                          buffer.bytes, buffer.offset, buffer.last_step);
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    const StepInfo& step = steps[i];
    absl::StrAppendFormat(&text, "%5d  %s  [%s%s%s]\n%s", i, step.node, step.implementation,
                          step.fallback.empty() ? "" : ": ", step.fallback, born[i]);
  }
  return text;
}

}  // namespace graphopt
