#include "ir/ops/common/strided.h"

#include <algorithm>
#include <cstring>

namespace graphopt {
namespace {

template <size_t kBytes>
void CopySpaced(const char* source, int64_t source_stride, char* target, int64_t target_stride, int64_t count) {
  constexpr auto kStep = static_cast<int64_t>(kBytes);
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(target + i * target_stride * kStep, source + i * source_stride * kStep, kBytes);
  }
}

void CopyRun(const Tensor& source, int64_t from, int64_t from_stride, Tensor& target, int64_t to, int64_t to_stride,
             int64_t count) {
  if (source.dtype() == DType::kString) {
    for (int64_t i = 0; i < count; ++i) {
      target.mutable_values<std::string>()[to + i * to_stride] = source.values<std::string>()[from + i * from_stride];
    }
    return;
  }
  const int64_t size = ElementSize(source.dtype());
  const char* in = source.bytes().data() + from * size;
  char* out = static_cast<char*>(target.mutable_data()) + to * size;
  if (from_stride == 1 && to_stride == 1) {
    std::memcpy(out, in, count * size);
    return;
  }
  constexpr decltype(&CopySpaced<1>) kCopies[] = {CopySpaced<1>, CopySpaced<2>, CopySpaced<4>, CopySpaced<8>,
                                                  CopySpaced<16>};
  kCopies[__builtin_ctzll(size)](in, from_stride, out, to_stride, count);
}

}  // namespace

Sizes RowMajorStrides(const Sizes& sizes) {
  Sizes strides(sizes.size(), 1);
  for (int64_t axis = std::ssize(sizes) - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * sizes[axis];
  return strides;
}

Sizes BroadcastStrides(const Sizes& sizes, int64_t rank) {
  Sizes strides = RowMajorStrides(sizes);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - sizes.size(), 0);
  return strides;
}

absl::StatusOr<Dims> BroadcastDims(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim& x = a[a.size() - back];
    const Dim& y = b[b.size() - back];
    if (x.is_static() && y.is_static() && x != y && x != 1 && y != 1) {
      return Invalid("shapes ", ToString(a), " and ", ToString(b), " do not broadcast");
    }
    result[result.size() - back] = Dim::Broadcast(x, y);
  }
  return result;
}

bool Advance(Sizes& index, const Sizes& sizes) {
  for (int64_t axis = std::ssize(index) - 1; axis >= 0; --axis) {
    if (++index[axis] < sizes[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

void ForEachRow(const Sizes& sizes, const std::vector<Sizes>& strides, absl::FunctionRef<void(const Row&)> visit) {
  if (std::ranges::count(sizes, 0) > 0) return;
  Row row{Sizes(strides.size()), Sizes(strides.size(), 1)};
  // An axis joins the row if, in every array, it starts where the row ends.
  int64_t outer_rank = std::ssize(sizes);
  for (; outer_rank > 0; --outer_rank) {
    const int64_t axis = outer_rank - 1;
    if (sizes[axis] == 1) continue;
    bool joins = true;
    for (size_t i = 0; i < strides.size(); ++i) {
      if (row.length == 1) row.strides[i] = strides[i][axis];
      joins &= strides[i][axis] == row.strides[i] * row.length;
    }
    if (!joins) break;
    row.length *= sizes[axis];
  }
  Sizes index(outer_rank);
  do {
    for (size_t i = 0; i < strides.size(); ++i) {
      row.offsets[i] = 0;
      for (int64_t axis = 0; axis < outer_rank; ++axis) row.offsets[i] += index[axis] * strides[i][axis];
    }
    visit(row);
  } while (Advance(index, sizes));
}

void CopyWindow(const Tensor& source, const Window& from, Tensor& target, const Window& to, const Sizes& sizes) {
  ForEachRow(sizes, {from.strides, to.strides}, [&](const Row& row) {
    CopyRun(source, from.offset + row.offsets[0], row.strides[0], target, to.offset + row.offsets[1], row.strides[1],
            row.length);
  });
}

Tensor ReadWindow(const Tensor& source, const Window& from, const Sizes& sizes) {
  if (source.is_splat()) return Tensor::Splat(source, sizes);
  Tensor result(source.dtype(), sizes);
  CopyWindow(source, from, result, {0, RowMajorStrides(sizes)}, sizes);
  return result;
}

void CopyElements(const Tensor& source, int64_t from, Tensor& target, int64_t to, int64_t count) {
  if (count > 0) CopyRun(source, from, 1, target, to, 1, count);
}

absl::StatusOr<Tensor> Stack(const std::vector<Tensor>& tensors) {
  const Tensor& first = tensors.front();
  Sizes sizes = first.sizes();
  sizes.insert(sizes.begin(), std::ssize(tensors));
  Tensor stacked(first.dtype(), sizes);
  for (int64_t i = 0; i < std::ssize(tensors); ++i) {
    if (tensors[i].dtype() != first.dtype() || tensors[i].sizes() != first.sizes()) {
      return Invalid(tensors[i].type().ToString(), " cannot be stacked on ", first.type().ToString());
    }
    CopyElements(tensors[i], 0, stacked, i * first.num_elements(), first.num_elements());
  }
  return stacked;
}

}  // namespace graphopt
