// An activation as a pass of its own, for the results of oneDNN's primitives.
#pragma once

#include <cstdint>

#include "lowering/fusion/activation.h"

namespace graphopt::onednn {

// In place. NaN stays NaN.
void Activate(const Activation& activation, float* data, int64_t count);

}  // namespace graphopt::onednn
