// Joins KeyedDropout to the vector code that several kernels run it with.
#pragma once

#include "backends/onednn/simd/training/dropout.h"
#include "graphopt/ir/ops/training.h"

namespace graphopt::onednn {

inline DropoutDraw DrawOf(const ops::KeyedDropout& op, absl::Span<const int64_t> key) {
  return {op.Seeds(key[0]), op.threshold(), op.scale(), key.size() > 1 ? key[1] : 0};
}

}  // namespace graphopt::onednn
