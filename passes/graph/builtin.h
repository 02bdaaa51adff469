// The whole-graph passes of the default pipeline, but for those of autodiff/passes.h.
#pragma once

#include "graphopt/passes/pass.h"

namespace graphopt {

Pass DeadCodePass();
Pass LearnInputSizesPass();
Pass CsePass();
Pass FoldSubgraphsPass();
Pass ShareShapesPass();
Pass MoveTransposesPass();
Pass FormSplitsPass();
Pass FoldPartScalesPass();
Pass MergeUpdatesPass();
Pass HoistFromBranchesPass();
Pass MergeProductsPass();

}  // namespace graphopt
