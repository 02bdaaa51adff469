// How a pass that measures a model has it run, such as by Executable::Compile and Run.
#pragma once

#include <functional>
#include <vector>

#include "graphopt/ir/model.h"

namespace graphopt {

using ModelRunner = std::function<absl::StatusOr<std::vector<Datum>>(const std::vector<Datum>&)>;
// It must allow nodes that only the interpreter runs.
using ModelCompiler = std::function<absl::StatusOr<ModelRunner>(const Model&)>;

}  // namespace graphopt
