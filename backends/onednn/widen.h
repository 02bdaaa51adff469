// Makes float16 and bfloat16 models compute in float32, for which the CPU has kernels.
#pragma once

#include "graphopt/passes/pass.h"

namespace graphopt::onednn {

// Results stay wide from one op to the next. What keeps its narrow type, and so is rounded: the inputs and outputs of
// the model and of bodies, the elements of sequences, and the results of the model's own Casts.
Pass WidenFloatsPass();

}  // namespace graphopt::onednn
