// Folds the scale of one part of a Split into the weights before it, as for the queries of a packed projection. That
// replaces the other parts too, which a rule cannot do.
#pragma once

#include "graphopt/passes/pass.h"

namespace graphopt {

Pass FoldPartScalesPass();

}  // namespace graphopt
