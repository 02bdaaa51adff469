// Tensors that a file holds as a list of values and their places.
#pragma once

#include "ir/onnx/encoding/protos.h"

namespace graphopt {

inline constexpr int kFirstOpsetWithSparseConstant = 11;

// Checks a sparse tensor, and takes in any data that is in another file.
absl::Status ReadSparse(onnx::SparseTensorProto& sparse, ExternalData& external);

// All its elements. Refuses to make more than 2 GiB.
absl::StatusOr<Tensor> Densify(onnx::SparseTensorProto sparse, ExternalData& external);

}  // namespace graphopt
