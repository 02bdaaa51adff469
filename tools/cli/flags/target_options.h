// The flags that say what a written file is for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graphopt/ir/target.h"
#include "tools/cli/flags/arguments.h"

namespace graphopt::cli {

struct TargetOptions {
  std::string name;
  std::vector<std::string> allowed_ops;
  std::optional<int64_t> allowed_rank;
  bool int32 = false;

  FlagGroup Flags();
  // Nothing if no flag is given.
  absl::StatusOr<std::optional<Target>> ToTarget() const;
};

}  // namespace graphopt::cli
