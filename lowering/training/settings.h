// What two runs must have in common for one to go on from the other, or for both to be ranks of one job.
#pragma once

#include "lowering/training/objective.h"

namespace graphopt {

using Settings = decltype(Checkpoint::settings);

// A feature that is not used has no entry, so a checkpoint from before the feature has the same settings.
Settings SettingsOf(const Model& model, const Objective& objective, const TrainOptions& options);
// Without its last step, which a resumed run may move. Empty for a constant rate.
std::string DescribeSchedule(const Schedule& schedule);

// Fails, naming the first difference, unless the two have the same settings and tensors of the same names and types.
absl::Status CheckResumable(const Checkpoint& theirs, const Checkpoint& ours);
// Equal for two that pass this.
uint32_t ChecksumOfSettings(const Checkpoint& checkpoint);

}  // namespace graphopt
