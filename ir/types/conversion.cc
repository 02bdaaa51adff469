#include "ir/types/conversion.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/types/numeric.h"

namespace graphopt {

absl::StatusOr<Tensor> ConvertNumbers(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype || !IsNumeric(tensor.dtype()) || !IsNumeric(dtype)) return tensor;
  constexpr int64_t kChunk = 1024;
  Tensor converted(dtype, tensor.sizes());
  const char* source = tensor.bytes().data();
  std::array<double, kChunk> before{}, after{};
  for (int64_t first = 0; first < tensor.num_elements(); first += kChunk) {
    const int64_t count = std::min(kChunk, tensor.num_elements() - first);
    const char* from = source + first * ElementSize(tensor.dtype());
    char* to = static_cast<char*>(converted.mutable_data()) + first * ElementSize(dtype);
    WithWideType(tensor.dtype(), [&]<typename Wide>(Wide /*zero*/) {
      std::array<Wide, kChunk> wide{};
      LoadElements(tensor.dtype(), from, 1, count, wide.data());
      StoreElements(dtype, wide.data(), count, to, /*saturate=*/false);
    });
    LoadElements(tensor.dtype(), from, 1, count, before.data());
    LoadElements(dtype, to, 1, count, after.data());
    for (int64_t i = 0; i < count; ++i) {
      if (IsFloat(dtype) ? std::isfinite(before[i]) == std::isfinite(after[i]) : before[i] == after[i]) continue;
      return Invalid("its element ", first + i, " is ", before[i], ", which ", Name(dtype), " cannot hold");
    }
  }
  return converted;
}

}  // namespace graphopt
