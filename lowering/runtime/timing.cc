#include "lowering/runtime/timing.h"

#include "graphopt/ir/ops/slicing.h"
#include "ir/eval/work.h"

namespace graphopt {
namespace {

Profile*& CurrentProfile() {
  static thread_local Profile* profile = nullptr;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)
  return profile;
}

double TrafficOf(const Value* value) {
  if (!value || !value->type().is_static()) return 0;
  double bytes = BitWidth(value->type().dtype) / 8.0;
  for (const Dim& dim : value->type().dims()) bytes *= static_cast<double>(dim.value());
  return bytes;
}

}  // namespace

StepInfo WithWork(StepInfo info, const Node& node) {
  if (node.op().def().cost) {
    const Dim count = MultiplyAdds(node);
    info.multiply_adds = count.is_static() ? static_cast<double>(count.value()) : 0;
  }
  double written = 0;
  for (const Value* result : node.results()) written += TrafficOf(result);
  info.other_bytes = written;
  for (const Value* operand : node.operands()) {
    // Its producer has written it into the result.
    if (node.Is<ops::Concat>() && operand->strided_layout()) {
      info.other_bytes -= TrafficOf(operand);
      continue;
    }
    const bool is_weight = operand && operand->constant();
    // A lookup or a slice reads only a part.
    const bool is_read_in_part = info.multiply_adds == 0 && (is_weight || node.op().Has(kMovesFirstOperand));
    (is_weight ? info.weight_bytes : info.other_bytes) +=
        is_read_in_part ? std::min(TrafficOf(operand), written) : TrafficOf(operand);
  }
  return info;
}

absl::Status RunTimed(absl::FunctionRef<absl::Status()> run, const std::shared_ptr<const StepInfo>& info,
                      const Device* device, Profile& profile) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  if (device) {
    ABSL_ASSIGN_OR_RETURN(const std::chrono::nanoseconds duration, device->Time(run));
    profile.push_back({info, start, duration});
    return absl::OkStatus();
  }
  const size_t first_inner = profile.size();
  ABSL_RETURN_IF_ERROR(run());
  Clock::duration duration = Clock::now() - start;
  for (size_t i = first_inner; i < profile.size(); ++i) duration -= std::min(duration, profile[i].duration);
  profile.push_back({info, start, duration});
  return absl::OkStatus();
}

ProfileScope::ProfileScope(Profile* profile) : outer_(std::exchange(CurrentProfile(), profile)) {}
ProfileScope::~ProfileScope() { CurrentProfile() = outer_; }
Profile* ProfileScope::current() { return CurrentProfile(); }

}  // namespace graphopt
