// The inputs that a command runs a model on: the user's files, or seeded values.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graphopt/ir/model.h"
#include "tools/cli/arguments.h"

namespace graphopt::cli {

// One datum for each input of a model.
using Inputs = std::vector<Datum>;

struct InputOptions {
  std::string folder;
  std::optional<int64_t> seed;

  FlagGroup Flags();
};

// The sets to try, best first. There are several only if sizes had to be made up.
absl::StatusOr<std::vector<Inputs>> MakeInputs(const Model& model, const InputOptions& options);

}  // namespace graphopt::cli
