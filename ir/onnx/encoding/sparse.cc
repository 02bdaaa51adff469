#include "ir/onnx/encoding/sparse.h"

#include "ir/ops/common/strided.h"

namespace graphopt {

absl::Status ReadSparse(onnx::SparseTensorProto& sparse, ExternalData& external) {
  ABSL_ASSIGN_OR_RETURN(const Tensor values, FromProto(sparse.values(), external));
  ABSL_ASSIGN_OR_RETURN(const Tensor indices, FromProto(sparse.indices(), external));
  const Sizes sizes(sparse.dims().begin(), sparse.dims().end());
  const std::optional<int64_t> count = CountElements(sizes);
  if (!count) return Invalid("its shape ", ToString(sizes), " is impossible");
  // The indices are either row-major positions or coordinates.
  const bool is_flat = indices.rank() == 1;
  const Sizes bounds = is_flat ? Sizes{*count} : sizes;
  if (values.rank() != 1 || !IsInteger(indices.dtype()) ||
      indices.sizes() != (is_flat ? values.sizes() : Sizes{values.size(0), std::ssize(sizes)})) {
    return Invalid("its values are ", values.type().ToString(), ", but its indices ", indices.type().ToString());
  }
  for (int64_t i = 0; i < indices.num_elements(); ++i) {
    const int64_t index = indices.IntAt(i);
    if (index < 0 || index >= bounds[i % bounds.size()]) {
      return Invalid("its index ", index, " is out of range for ", ToString(sizes));
    }
  }
  for (const auto& [proto, tensor] :
       {std::pair(sparse.mutable_values(), values), {sparse.mutable_indices(), indices}}) {
    if (proto->data_location() != onnx::TensorProto::EXTERNAL) continue;
    proto->clear_data_location();
    proto->clear_external_data();
    proto->clear_raw_data();
    proto->clear_string_data();
    ToProto(tensor, *proto);
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Densify(onnx::SparseTensorProto sparse, ExternalData& external) {
  ABSL_RETURN_IF_ERROR(ReadSparse(sparse, external));
  ABSL_ASSIGN_OR_RETURN(const Tensor values, FromProto(sparse.values(), external));
  ABSL_ASSIGN_OR_RETURN(const Tensor indices, FromProto(sparse.indices(), external));
  const Sizes sizes(sparse.dims().begin(), sparse.dims().end());
  if (CountElements(sizes) > INT32_MAX / ElementSize(values.dtype())) {
    return Unsupported("its shape ", ToString(sizes), " takes over 2 GiB once it is dense");
  }
  Tensor dense(values.dtype(), sizes);
  for (int64_t i = 0; i < values.num_elements(); ++i) {
    int64_t position = indices.rank() == 1 ? indices.IntAt(i) : 0;
    for (int axis = 0; indices.rank() == 2 && axis < dense.rank(); ++axis) {
      position = position * sizes[axis] + indices.IntAt(i * dense.rank() + axis);
    }
    CopyElements(values, i, dense, position, 1);
  }
  return dense;
}

}  // namespace graphopt
