#include "ir/finite.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ir/numeric.h"

namespace graphopt {

bool AreFinite(const void* floats, int64_t count) {
  // Only an exponent of all ones carries into the sign. Unlike a comparison of floats, this is vectorized.
  constexpr uint32_t kExponent = 0x7f800000;
  constexpr uint32_t kExponentStep = 0x00800000;
  uint32_t carries = 0;
  for (int64_t i = 0; i < count; ++i) {
    uint32_t bits = 0;
    std::memcpy(&bits, static_cast<const char*>(floats) + i * sizeof(bits), sizeof(bits));
    carries |= (bits & kExponent) + kExponentStep;
  }
  return carries >> 31U == 0;
}

bool IsAllFinite(const Tensor& tensor) {
  if (!IsFloat(tensor.dtype()) || tensor.num_elements() == 0) return true;
  if (tensor.is_splat()) return std::isfinite(tensor.DoubleAt(0));
  std::vector<double> values;
  return tensor.ForEachChunk([&](std::string_view chunk) {
    const int64_t count = std::ssize(chunk) / ElementSize(tensor.dtype());
    if (tensor.dtype() == DType::kFloat32) return AreFinite(chunk.data(), count);
    values.resize(count);
    LoadElements(tensor.dtype(), chunk.data(), 1, count, values.data());
    return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
  });
}

}  // namespace graphopt
