// Passes that a backend may put among its own, at Backend::Stage::kSymbolic.
#pragma once

#include "graphopt/passes/pass.h"

namespace graphopt {

// The optimizer leaves quantized weights as they are, since a file is to stay small. This computes them.
Pass DequantizeWeightsPass();

// Computes float16 and bfloat16 in float32, and keeps results wide from one op to the next. What keeps its narrow type,
// and so is rounded: the inputs and outputs of the model and of bodies, the elements of sequences, and the results of
// the model's own Casts.
Pass WidenFloatsPass();

// Moves a Gather of one token before the products that treat each token alone. It may add a node, so a file goes
// without.
Pass PickEarlyPass();

}  // namespace graphopt
