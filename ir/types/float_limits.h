// The range of the float types that arithmetic is done in.
#pragma once

#include <limits>

#include "graphopt/ir/dtype.h"

namespace graphopt {

// Of float16, bfloat16, float32 or float64. This is where a Clip without a bound clips.
constexpr double LargestFinite(DType dtype) {
  if (dtype == DType::kFloat16) return 0x1.FFCp15;
  if (dtype == DType::kBfloat16) return 0x1.FEp127;
  return dtype == DType::kFloat32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

}  // namespace graphopt
