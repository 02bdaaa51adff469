// Rewrites a model for a fixed number of samples into one for any number.
#pragma once

#include <map>

#include "graphopt/ir/model.h"

namespace graphopt {

// `inputs` gives, by position, the new first dim of each input that had `old_count` there. Each sample then gets what
// it got before. Fails, naming the node, where samples would mix or cannot be followed.
absl::Status WidenBatch(Model& model, const std::map<int, Dim>& inputs, int64_t old_count);

}  // namespace graphopt
