// What SetOpset does, for other surgery.
#pragma once

#include "graphopt/ir/builder.h"
#include "graphopt/ir/model.h"

namespace graphopt {

// Rebuilds the nodes that `opset` cannot express, also if it is the model's own, and sets it.
absl::Status RebuildForOpset(Model& model, int opset);

// Null unless the value is small and computed, but need not be.
Value* AsNewConstant(const Value* value, Builder& builder);

}  // namespace graphopt
