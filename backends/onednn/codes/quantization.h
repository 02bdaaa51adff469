// What the kernels of quantized models share.
#pragma once

#include <utility>

#include "graphopt/lowering/backend.h"

namespace graphopt::onednn {

inline bool HoldsByteCodes(const Value* value) {
  return value->type().dtype == DType::kUint8 || value->type().dtype == DType::kInt8;
}

// For a QuantizeLinear or a DequantizeLinear: OK if it computes in float32.
absl::Status CodesFloats(const Node& node);

// What DynamicQuantizeLinear does.
class DynamicQuantizer {
 public:
  DynamicQuantizer(int64_t count, int threads);

  int64_t scratch_bytes() const;
  // Returns the scale and the zero point.
  std::pair<float, uint8_t> operator()(const float* x, uint8_t* codes, void* scratch) const;

 private:
  int64_t count_;
  int threads_;
};

}  // namespace graphopt::onednn
