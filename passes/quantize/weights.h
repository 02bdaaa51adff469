// Rounds weights to codes.
#pragma once

#include "ir/ops/quantization/blocks.h"
#include "passes/quantize/layers.h"

namespace graphopt::quantize {

struct CodedWeights {
  Tensor codes;
  Tensor scales;
  // Undefined for the usual ones.
  Tensor zeros;
};

// Of the weights' shape, with a scale for each channel that is at least its entry of `least_scales`. The codes are
// uint8 around this zero point: on CPUs without VNNI, ONNX Runtime's products by signed weights saturate.
inline constexpr int64_t kMiddleCode = 128;
CodedWeights ByChannels(const Unit& unit, absl::Span<const float> least_scales);

// In `format`, with the channels as rows: codes [channels, blocks, bytes]. Blocks of 4 bits get the scale and the zero
// point with the least squared error, in which each place along the depth counts by its `importance`, if there is any.
CodedWeights ByBlocks(const Unit& unit, const ops::BlockFormat& format, absl::Span<const double> importance);

}  // namespace graphopt::quantize
