// Timing the steps of a run.
#pragma once

#include "graphopt/lowering/executable.h"

namespace graphopt {

// `info` with the work that `node` asks for.
StepInfo WithWork(StepInfo info, const Node& node);

// Appends the step to `profile`, without the time of the steps that `run` itself appends. A device, if given, does the
// timing.
absl::Status RunTimed(absl::FunctionRef<absl::Status()> run, const std::shared_ptr<const StepInfo>& info,
                      const Device* device, Profile& profile);

// While this lives, the plans that this thread runs from within a step append to `profile`, which may be null.
class ProfileScope {
 public:
  explicit ProfileScope(Profile* profile);
  ~ProfileScope();
  ProfileScope(const ProfileScope&) = delete;
  ProfileScope& operator=(const ProfileScope&) = delete;

  static Profile* current();

 private:
  Profile* outer_;
};

}  // namespace graphopt
