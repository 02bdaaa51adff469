// Joins KeyedDropout to the vector code that several kernels run it with.
#pragma once

#include "backends/onednn/simd/training/dropout.h"
#include "graphopt/ir/ops/training.h"

namespace graphopt::onednn {

inline DropoutDraw DrawOf(const ops::KeyedDropout& op, int64_t key) {
  return {op.Seeds(key), op.threshold(), op.scale()};
}

}  // namespace graphopt::onednn
