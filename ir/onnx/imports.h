// The domains that a model's file imports.
#pragma once

#include "graphopt/ir/model.h"
#include "graphopt/ir/target.h"

namespace graphopt {

// A file keeps its imports, also if no node needs them any more. This drops those that the target lacks.
void DropLackingImports(Model& model, const Target& target);

}  // namespace graphopt
