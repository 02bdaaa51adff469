// What quantized models need besides kernels.
#pragma once

#include "graphopt/lowering/backend.h"

namespace graphopt::onednn {

inline bool HoldsByteCodes(const Value* value) {
  return value->type().dtype == DType::kUint8 || value->type().dtype == DType::kInt8;
}

}  // namespace graphopt::onednn
