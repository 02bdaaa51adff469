// Seeded inputs for a model that comes without any.
#pragma once

#include <vector>

#include "graphopt/ir/model.h"

namespace graphopt {

struct SampleOptions {
  uint64_t seed = 0;
  // The size of a dynamic first axis, and of any other dynamic axis. One symbol keeps the size that it got first.
  int64_t batch_size = 1;
  int64_t other_size = 64;
};

// One datum for each input: its default if it has one, else floats of unit scale, and integers that are valid as
// indices.
absl::StatusOr<std::vector<Datum>> SampleInputs(const Model& model, const SampleOptions& options = {});

}  // namespace graphopt
