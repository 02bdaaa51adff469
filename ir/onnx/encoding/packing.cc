#include "ir/onnx/encoding/packing.h"

namespace graphopt {

int64_t RawSize(DType dtype, int64_t num_elements) {
  return IsPacked(dtype) ? (num_elements * BitWidth(dtype) + 7) / 8 : num_elements * ElementSize(dtype);
}

// Every chunk but the last has a multiple of 8 elements, and so ends with a whole byte.
bool ForEachRawChunk(const Tensor& tensor, absl::FunctionRef<bool(std::string_view)> visit) {
  if (!IsPacked(tensor.dtype())) return tensor.ForEachChunk(visit);
  return tensor.ForEachChunk([&](std::string_view elements) { return visit(PackElements(tensor.dtype(), elements)); });
}

std::string PackElements(DType dtype, std::string_view elements) {
  const int bits = BitWidth(dtype);
  std::string packed(RawSize(dtype, std::ssize(elements)), '\0');
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    const int placed = (static_cast<uint8_t>(elements[i]) % (1 << bits)) << (i * bits % 8);
    packed[i * bits / 8] += static_cast<char>(placed);
    if (placed > UINT8_MAX) packed[i * bits / 8 + 1] = static_cast<char>(placed / 256);
  }
  return packed;
}

Tensor UnpackElements(DType dtype, const Sizes& sizes, std::string_view packed) {
  Tensor tensor(dtype, sizes);
  const int bits = BitWidth(dtype);
  const int range = 1 << bits;
  const bool is_signed = IsInteger(dtype) && !IsUnsigned(dtype);
  auto* out = static_cast<int8_t*>(tensor.mutable_data());
  const int sign = is_signed ? range / 2 : 0;
  for (size_t i = 0, count = tensor.num_elements(); i < count; ++i) {
    const size_t first = i * bits;
    const int pair =
        static_cast<uint8_t>(packed[first / 8]) + 256 * static_cast<uint8_t>(packed[(first + bits - 1) / 8]);
    out[i] = static_cast<int8_t>((((pair >> (first % 8)) & (range - 1)) ^ sign) - sign);
  }
  return tensor;
}

}  // namespace graphopt
