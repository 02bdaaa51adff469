// Running a plan.
#include "lowering/plan.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_format.h"
#include "lowering/pages.h"

namespace graphopt {
namespace {

// The steps get their operands through the same table as their results.
void* AddressIn(const Tensor& tensor, int64_t offset) {
  return static_cast<char*>(const_cast<void*>(tensor.data())) + offset;
}

}  // namespace

Tensor& PrepareOutput(DType dtype, const Sizes& sizes, absl::Span<const Datum> inputs, Datum& output) {
  const auto* given = std::get_if<Tensor>(&output);
  // A caller may feed the last run's output back in.
  const auto is_given = [&](const Datum& input) {
    return std::holds_alternative<Tensor>(input) && std::get<Tensor>(input).data() == given->data();
  };
  if (!given || given->dtype() != dtype || given->sizes() != sizes || given->is_splat() ||
      std::ranges::any_of(inputs, is_given)) {
    output = dtype == DType::kString ? Tensor(dtype, sizes) : AllocateAligned(dtype, sizes);
  }
  return std::get<Tensor>(output);
}

char* Arena::Reserve(int64_t bytes) {
  if (!memory_.identity() || memory_.num_bytes() < bytes) {
    memory_ = {};
    memory_ = AllocateAligned(DType::kUint8, {bytes});
    // Touching the pages now keeps their faults out of the run.
    std::memset(memory_.mutable_data(), 0, bytes);
  }
  return static_cast<char*>(memory_.mutable_data());
}

Pool<Plan::Context>::Lease Plan::TakeContext(Arena& arena) const {
  char* base = arena.Reserve(summary_.arena_bytes);
  Pool<Context>::Lease context = contexts_.Take();
  if (context->arena == base) return context;
  if (!context->arena) context->steps = steps_;
  context->pointers.resize(places_.size());
  for (size_t i = 0; i < places_.size(); ++i) {
    const auto [kind, index, offset] = places_[i];
    if (kind == Place::Kind::kArena) context->pointers[i] = base + index + offset;
    if (kind == Place::Kind::kConstant) context->pointers[i] = AddressIn(constants_[index], offset);
  }
  context->arena = base;
  return context;
}

void Plan::WarmUp(Arena& arena) const { TakeContext(arena); }

absl::Status Plan::Run(absl::Span<const Datum> inputs, std::vector<Datum>& outputs, Arena& arena,
                       Profile* profile) const {
  using Clock = std::chrono::steady_clock;
  const Pool<Context>::Lease context = TakeContext(arena);
  outputs.resize(outputs_.size());
  for (size_t i = 0; i < outputs.size(); ++i) PrepareOutput(outputs_[i].dtype, outputs_[i].sizes, inputs, outputs[i]);
  void** pointers = context->pointers.data();
  for (const size_t i : external_) {
    const auto [kind, index, offset] = places_[i];
    pointers[i] = AddressIn(std::get<Tensor>(kind == Place::Kind::kInput ? inputs[index] : outputs[index]), offset);
  }
  for (Step& step : context->steps) {
    const Clock::time_point start = profile ? Clock::now() : Clock::time_point();
    absl::Status status = step.run({pointers + step.operands, pointers + step.results, pointers[step.scratch]});
    if (!status.ok()) return status;
    if (profile) profile->push_back({step.info, start, Clock::now() - start});
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    auto& output = std::get<Tensor>(outputs[i]);
    if (outputs_[i].source) std::memcpy(output.mutable_data(), pointers[*outputs_[i].source], output.num_bytes());
  }
  return absl::OkStatus();
}

std::string PlanSummary::ToString() const {
  std::string text = absl::StrCat("# arena: ", arena_bytes, " bytes; most live at once: ", peak_live_bytes, " bytes\n");
  std::vector<std::string> born(steps.size());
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
