#include "lowering/runtime/timing.h"

namespace graphopt {
namespace {

Profile*& CurrentProfile() {
  static thread_local Profile* profile = nullptr;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)
  return profile;
}

}  // namespace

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
