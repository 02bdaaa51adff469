#include "ir/ops/common/along_axis.h"

#include "ir/ops/common/axes.h"
#include "ir/ops/common/strided.h"

namespace graphopt {

AroundAxis::AroundAxis(const Sizes& sizes, int64_t axis) : length(sizes[axis]) {
  for (int64_t i = 0; i < axis; ++i) outer *= sizes[i];
  for (int64_t i = axis + 1; i < std::ssize(sizes); ++i) inner *= sizes[i];
}

absl::StatusOr<int64_t> NormalizeIndex(int64_t index, int64_t size) {
  if (index < -size || index >= size) return Invalid("index ", index, " is out of range for size ", size);
  return index < 0 ? index + size : index;
}

Tensor Take(const Tensor& data, int64_t axis, const Sizes& positions) {
  const int64_t count = std::ssize(positions);
  if (data.is_splat()) return Tensor::Splat(data, WithAxis(data.sizes(), axis, count));
  Tensor result(data.dtype(), WithAxis(data.sizes(), axis, count));
  if (result.num_elements() == 0) return result;
  const AroundAxis from(data.sizes(), axis);
  const AroundAxis to(result.sizes(), axis);
  for (int64_t before = 0; before < from.outer; ++before) {
    for (int64_t first = 0, run = 1; first < count; first += run) {
      run = 1;
      while (first + run < count && positions[first + run] == positions[first] + run) ++run;
      CopyElements(data, from.Offset(before, positions[first]), result, to.Offset(before, first), run * from.inner);
    }
  }
  return result;
}

Tensor Cut(const Tensor& data, int64_t axis, int64_t start, int64_t length) {
  if (length == data.size(axis)) return data;
  const Sizes strides = RowMajorStrides(data.sizes());
  return ReadWindow(data, {start * strides[axis], strides}, WithAxis(data.sizes(), axis, length));
}

absl::StatusOr<Type> ConcatenatedType(const std::vector<Type>& parts, int64_t axis) {
  const auto misfit = [&](const Type& part, const Type& other) {
    return Invalid(part.ToString(), " cannot be joined to ", other.ToString(), " along axis ", axis);
  };
  Dim length = 0;
  std::vector<const Type*> filled, may_decide;
  for (const Type& part : parts) {
    if (part.dtype != parts.front().dtype || part.rank() != parts.front().rank()) return misfit(part, parts.front());
    length = length + part.dim(axis);
    if (part.dim(axis).AtLeast(1) == Answer::kYes) filled.push_back(&part);
    if (part.dim(axis) != 0 || may_decide.empty()) may_decide.push_back(&part);
  }
  const std::vector<const Type*>& deciding = filled.empty() ? may_decide : filled;
  Dims dims = WithAxis(deciding.front()->dims(), axis, length);
  for (const Type* part : deciding) {
    for (int i = 0; i < part->rank(); ++i) {
      const Dim& dim = part->dim(i);
      if (i == axis || dim == dims[i]) continue;
      if (filled.empty()) {
        dims[i] = Dim::Unknown();
      } else if (dims[i].Equals(dim) == Answer::kNo) {
        return misfit(*part, *deciding.front());
      } else if (dim.is_static() || (dim.is_named() && !dims[i].is_named())) {
        // The two are equal or the op fails, so take the one that says more.
        dims[i] = dim;
      }
    }
  }
  return Type{parts.front().dtype, std::move(dims)};
}

absl::StatusOr<Tensor> Concatenate(const std::vector<Tensor>& parts, int64_t axis) {
  std::vector<Type> types;
  types.reserve(parts.size());
  for (const Tensor& part : parts) types.push_back(part.type());
  ABSL_ASSIGN_OR_RETURN(const Type type, ConcatenatedType(types, axis));
  if (!type.is_static()) return Invalid("the result is too large");
  Tensor result(type.dtype, type.sizes());
  Window to{0, RowMajorStrides(result.sizes())};
  for (const Tensor& part : parts) {
    if (part.num_elements() > 0) CopyWindow(part, {0, RowMajorStrides(part.sizes())}, result, to, part.sizes());
    to.offset += part.size(axis) * to.strides[axis];
  }
  return result;
}

Tensor Transposed(const Tensor& data, const Sizes& permutation) {
  if (std::ranges::is_sorted(permutation)) return data;
  return ReadWindow(data, {0, Permute(RowMajorStrides(data.sizes()), permutation)}, Permute(data.sizes(), permutation));
}

Sizes MoveAxis(int64_t rank, int64_t from, int64_t to) {
  Sizes order = WithoutAxis(AllAxes(rank), from);
  order.insert(order.begin() + to, from);
  return order;
}

Tensor Duplicate(const Tensor& data) {
  Tensor copy(data.dtype(), data.sizes());
  CopyElements(data, 0, copy, 0, data.num_elements());
  return copy;
}

}  // namespace graphopt
