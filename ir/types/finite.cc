#include "ir/types/finite.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ir/types/numeric.h"

namespace graphopt {

bool AreFinite(const void* floats, int64_t count) {
  // Only an exponent of all ones carries into the sign.
  constexpr uint32_t kExponent = 0x7f800000;
  constexpr uint32_t kExponentStep = 0x00800000;
  // The compiler vectorizes only a loop that leaves no rest.
  constexpr int64_t kLanes = 16;
  const auto carry = [&](int64_t index) {
    uint32_t bits = 0;
    std::memcpy(&bits, static_cast<const char*>(floats) + index * sizeof(bits), sizeof(bits));
    return (bits & kExponent) + kExponentStep;
  };
  uint32_t carries[kLanes] = {};
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) carries[lane] |= carry(done + lane);
  }
  for (; done < count; ++done) carries[0] |= carry(done);
  return std::ranges::max(carries) >> 31U == 0;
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
