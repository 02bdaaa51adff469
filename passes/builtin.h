// The passes that every pipeline is made of. Those of one topic declare themselves in a header beside their source.
#pragma once

#include "graphopt/passes/pass.h"

namespace graphopt {

Pass DeadCodePass();
Pass CsePass();
Pass FoldSubgraphsPass();
Pass ShareShapesPass();
Pass MoveTransposesPass();
Pass FormSplitsPass();

}  // namespace graphopt
