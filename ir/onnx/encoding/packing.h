// The bytes of a tensor in a file, where elements narrower than a byte form one stream of bits, lowest first.
#pragma once

#include <string_view>

#include "graphopt/ir/tensor.h"

namespace graphopt {

inline bool IsPacked(DType dtype) { return dtype != DType::kString && BitWidth(dtype) < 8; }
// The field int32_data holds packed bytes, except for the types whose elements would straddle two.
inline bool IsListedUnpacked(DType dtype) { return IsPacked(dtype) && 8 % BitWidth(dtype) != 0; }

// Of what raw_data holds.
int64_t RawSize(DType dtype, int64_t num_elements);
bool ForEachRawChunk(const Tensor& tensor, absl::FunctionRef<bool(std::string_view)> visit);

// `elements` has a byte for each.
std::string PackElements(DType dtype, std::string_view elements);
// `packed` must have the tensor's RawSize.
Tensor UnpackElements(DType dtype, const Sizes& sizes, std::string_view packed);

}  // namespace graphopt
