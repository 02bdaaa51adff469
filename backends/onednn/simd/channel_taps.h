// The inner loop of a depthwise convolution along one axis.
#pragma once

#include "backends/onednn/simd/panel.h"

namespace graphopt::onednn {

// As MultiplyPanel, but each column of `left` meets only its own weights: the panel has a row of `columns` floats for
// each tap, of any length. `depth` is not used.
void MultiplyChannels(const PanelProduct& product);

}  // namespace graphopt::onednn
