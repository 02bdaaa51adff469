// The flags that raise or lower what a model may ask for.
#pragma once

#include "graphopt/ir/limits.h"
#include "tools/cli/flags/arguments.h"

namespace graphopt::cli {

struct LimitOptions {
  std::optional<int64_t> nesting;
  std::optional<int64_t> rank;
  std::optional<int64_t> inlined_nodes;
  std::optional<int64_t> memory;
  std::optional<int64_t> trips;

  FlagGroup Flags();
  ModelLimits limits() const;
};

}  // namespace graphopt::cli
