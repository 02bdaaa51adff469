// The passes that lowering runs for every backend.
#pragma once

#include "graphopt/lowering/backend.h"

namespace graphopt {

enum class PlanKind : uint8_t {
  // Its values are static tensors of plain data, and it has no control flow and no caches.
  kStatic,
  // Its values are tensors of plain data and of known rank.
  kSymbolic,
};

// Whether it can be in a plan of that kind.
bool IsPlannable(const Value* value, PlanKind kind);
bool IsPlannable(const Node& node, PlanKind kind);

// Whether a result has a symbol that no operand has.
bool OpensSizes(const Node& node);

// Folds what the shapes decide. It stands in for the optimizer when that is off.
Pass SpecializePass();

Pass ExpandContribOpsPass();

// Replaces a node that the backend does not support with its decomposition, if that helps.
Pass DecomposePass(const Backend& backend, PlanKind kind);

// Gives each value a layout, with a Reorder wherever a node needs another one than its operand has.
Pass AssignLayoutsPass(const Backend& backend);

// Every pass that lowering for `backend` adds to the pipeline, for listing and for checking names.
std::vector<Pass> LoweringPasses(const Backend& backend);

}  // namespace graphopt
