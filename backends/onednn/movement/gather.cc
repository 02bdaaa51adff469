// Ops that read or add to what a tensor of indices names. Each first checks the indices and makes them plain positions.
#include "graphopt/ir/ops/gather.h"

#include <algorithm>
#include <cstring>

#include "backends/onednn/kernels.h"
#include "backends/onednn/movement/index_reader.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/rows.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/movement/tensor_scatter.h"
#include "ir/ops/training/adjoints.h"
#include "ir/types/numeric.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::onednn {
namespace {

template <size_t kBytes>
void CopyElementsAt(const char* table, const int64_t* indices, int64_t count, char* to) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kBytes, table + indices[i] * kBytes, kBytes);
}

void CopyRowsAt(const char* table, const int64_t* indices, int64_t count, int64_t bytes, char* to) {
  if (bytes == 4) return CopyElementsAt<4>(table, indices, count, to);
  if (bytes == 1) return CopyElementsAt<1>(table, indices, count, to);
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * bytes, table + indices[i] * bytes, bytes);
}

// With a vector of indices, the result has the data's axes and can have its layout.
NodeLayouts GatherLayouts(const Node& node) {
  return node.operand(1)->type().rank() == 1 ? LikeFirstOperand(node) : NodeLayouts{};
}

absl::StatusOr<Kernel> CompileGather(const Node& node, const CompileContext& context) {
  const int64_t axis = node.As<ops::Gather>()->axis;
  const int64_t size = SizesOf(node.operand(0))[axis];
  const int64_t inner = Strides(*node.operand(0))[axis];
  const int64_t bytes = inner * ElementSize(node.result()->type().dtype);
  const int64_t rows = CountOf(node.result()) / inner;
  if (const std::optional<Sizes> known = KnownInts(node.operand(1)); known && rows == 1) {
    const int64_t index = known->front();
    if (index >= -size && index < size)
      return Kernel{.implementation = "view", .view_offsets = {(index + size) % size * bytes}};
  }
  const IndexReader reader(node, {size});
  const auto run = [=,
                    threads = ThreadsFor(2 * rows * bytes, context.threads)](const Buffers& buffers) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const int64_t* indices, reader.Read(buffers));
    ParallelFor(threads, rows, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin, count = 0; row < end; row += count) {
        const int64_t first = row % reader.count();
        count = std::min(reader.count() - first, end - row);
        CopyRowsAt(buffers.operand<char>(0) + row / reader.count() * size * bytes, indices + first, count, bytes,
                   buffers.result<char>() + row * bytes);
      }
    });
    return absl::OkStatus();
  };
  return Kernel{"gather", run, reader.scratch_bytes()};
}

// Turns the coordinates of each of `rows` slices into its position, in place.
void FlattenCoordinates(int64_t* indices, int64_t rows, int64_t rows_per_batch, const Sizes& bounds) {
  const int64_t* coordinate = indices;
  for (int64_t row = 0; row < rows; ++row) {
    int64_t position = row / rows_per_batch;
    for (const int64_t size : bounds) position = position * size + *coordinate++;
    indices[row] = position;
  }
}

absl::StatusOr<Kernel> CompileGatherND(const Node& node, const CompileContext& /*context*/) {
  const Sizes data = SizesOf(node.operand(0));
  const auto first = data.begin() + node.As<ops::GatherND>()->batch_dims;
  const Sizes bounds(first, first + SizesOf(node.operand(1)).back());
  const IndexReader reader(node, bounds);
  const int64_t rows = reader.count() / std::ssize(bounds);
  const int64_t rows_per_batch = rows / *CountElements(Sizes(data.begin(), first));
  const int64_t bytes = CountOf(node.result()) / rows * ElementSize(node.result()->type().dtype);
  const auto run = [=](const Buffers& buffers) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(int64_t* const indices, reader.Read(buffers));
    FlattenCoordinates(indices, rows, rows_per_batch, bounds);
    CopyRowsAt(buffers.operand<char>(0), indices, rows, bytes, buffers.result<char>());
    return absl::OkStatus();
  };
  return Kernel{"gather", run, reader.scratch_bytes()};
}

absl::Status SupportsScatterND(const Node& node) {
  if (node.operand(1)->type().dim(-1) == 0) return Unsupported("its indices have no coordinates");
  const ops::ScatterReduction reduction = node.As<ops::ScatterND>()->reduction;
  if (reduction == ops::ScatterReduction::kNone) return absl::OkStatus();
  return reduction == ops::ScatterReduction::kAdd ? NeedsFloat(node)
                                                  : Unsupported("there is no kernel for its reduction");
}

// Slices are written in the order of the indices, so of two for one place the later stays.
absl::StatusOr<Kernel> CompileScatterND(const Node& node, const CompileContext& /*context*/) {
  const Sizes data = SizesOf(node.operand(0));
  const Sizes bounds(data.begin(), data.begin() + SizesOf(node.operand(1)).back());
  const IndexReader reader(node, bounds);
  const int64_t rows = reader.count() / std::ssize(bounds), width = rows == 0 ? 0 : CountOf(node.operand(2)) / rows;
  const int64_t element = ElementSize(node.result()->type().dtype), bytes = width * element;
  const bool adds = node.As<ops::ScatterND>()->reduction == ops::ScatterReduction::kAdd;
  const auto run = [=, all = CountOf(node.result()) * element](const Buffers& buffers) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(int64_t* const indices, reader.Read(buffers));
    FlattenCoordinates(indices, rows, rows, bounds);
    if (buffers.results[0] != buffers.operands[0]) std::memcpy(buffers.results[0], buffers.operands[0], all);
    for (int64_t row = 0; row < rows; ++row) {
      if (adds) {
        float* const to = buffers.result() + indices[row] * width;
        std::transform(to, to + width, buffers.operand(2) + row * width, to, std::plus());
      } else {
        std::memcpy(buffers.result<char>() + indices[row] * bytes, buffers.operand<char>(2) + row * bytes, bytes);
      }
    }
    return absl::OkStatus();
  };
  return Kernel{"scatter", run, reader.scratch_bytes(), {0}};
}

absl::StatusOr<Kernel> CompileTensorScatter(const Node& node, const CompileContext& /*context*/) {
  const int64_t element = ElementSize(node.result()->type().dtype), bytes = CountOf(node.result()) * element;
  const auto run = [&node, element, bytes, cache = SizesOf(node.result()),
                    update = SizesOf(node.operand(1))](const Buffers& buffers) {
    Sizes starts(node.operand(2) ? cache[0] : 0);
    if (node.operand(2)) LoadElements(node.operand(2)->type().dtype, buffers.operands[2], 1, cache[0], starts.data());
    const auto moves = node.As<ops::TensorScatter>()->Moves(cache, update, starts);
    if (!moves.ok()) return WithContext(node.Describe(), moves.status());
    if (buffers.results[0] != buffers.operands[0]) std::memcpy(buffers.results[0], buffers.operands[0], bytes);
    for (const auto [from, to, count] : *moves) {
      std::memcpy(buffers.result<char>() + to * element, buffers.operand<char>(1) + from * element, count * element);
    }
    return absl::OkStatus();
  };
  return Kernel{.implementation = "scatter", .run = run, .may_overwrite = {0}};
}

// As IndexReader, for an index per element, which becomes an offset into operand 0.
class OffsetReader {
 public:
  OffsetReader(const Node& node, int64_t axis) : indices_(node, {SizesOf(node.operand(0))[axis]}) {
    Sizes strides = Strides(*node.operand(0));
    stride_ = std::exchange(strides[axis], 0);
    ForEachRow(SizesOf(node.operand(1)), {strides}, [&](const Row& row) {
      for (int64_t i = 0; i < row.length; ++i) bases_->push_back(row.offsets[0] + i * row.strides[0]);
    });
  }

  int64_t count() const { return indices_.count(); }
  int64_t scratch_bytes() const { return indices_.scratch_bytes(); }

  absl::StatusOr<int64_t*> Read(const Buffers& buffers) const {
    ABSL_ASSIGN_OR_RETURN(int64_t* const offsets, indices_.Read(buffers));
    for (int64_t i = 0; i < count(); ++i) offsets[i] = (*bases_)[i] + offsets[i] * stride_;
    return offsets;
  }

 private:
  IndexReader indices_;
  int64_t stride_;
  // Where each element would be if its index were 0.
  std::shared_ptr<Sizes> bases_ = std::make_shared<Sizes>();
};

absl::StatusOr<Kernel> CompileGatherElements(const Node& node, const CompileContext& /*context*/) {
  const OffsetReader reader(node, node.As<ops::GatherElements>()->axis);
  const auto run = [=, bytes = ElementSize(node.result()->type().dtype)](const Buffers& buffers) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const int64_t* offsets, reader.Read(buffers));
    CopyRowsAt(buffers.operand<char>(0), offsets, reader.count(), bytes, buffers.result<char>());
    return absl::OkStatus();
  };
  return Kernel{"gather", run, reader.scratch_bytes()};
}

absl::Status SupportsScatterElements(const Node& node) {
  const ops::ScatterReduction reduction = node.As<ops::ScatterElements>()->reduction;
  if (reduction == ops::ScatterReduction::kNone || reduction == ops::ScatterReduction::kAdd) return NeedsFloat(node);
  return Unsupported("there is no kernel for its reduction");
}

absl::StatusOr<Kernel> CompileScatterElements(const Node& node, const CompileContext& /*context*/) {
  const auto& [axis, reduction] = *node.As<ops::ScatterElements>();
  const OffsetReader reader(node, axis);
  const bool adds = reduction == ops::ScatterReduction::kAdd;
  const auto run = [=, count = CountOf(node.result())](const Buffers& buffers) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const int64_t* offsets, reader.Read(buffers));
    float* result = buffers.result();
    const float* updates = buffers.operand(2);
    std::copy_n(buffers.operand(0), count, result);
    for (int64_t i = 0; i < reader.count(); ++i)
      result[offsets[i]] = adds ? result[offsets[i]] + updates[i] : updates[i];
    return absl::OkStatus();
  };
  return Kernel{"scatter", run, reader.scratch_bytes()};
}

// Each thread owns a range of the result's rows and adds to them in the order of the indices, so the sums do not depend
// on the number of threads.
absl::StatusOr<Kernel> CompileGatherGrad(const Node& node, const CompileContext& context) {
  const int64_t axis = node.As<ops::GatherGrad>()->axis;
  const int64_t size = SizesOf(node.result())[axis];
  const int64_t width = Strides(*node.result())[axis];
  const int64_t rows = CountOf(node.result()) / width;
  const IndexReader reader(node, {size});
  const int threads = ThreadsFor((CountOf(node.operand(0)) + rows * width) * int64_t{sizeof(float)}, context.threads);
  const auto run = [=](const Buffers& buffers) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const int64_t* indices, reader.Read(buffers));
    ParallelFor(threads, rows, [&](int64_t begin, int64_t end, int) {
      std::fill(buffers.result() + begin * width, buffers.result() + end * width, 0.0F);
      for (int64_t slab = begin / size; slab * size < end; ++slab) {
        const float* from = buffers.operand(0) + slab * reader.count() * width;
        for (int64_t i = 0; i < reader.count(); ++i, from += width) {
          const int64_t row = slab * size + indices[i];
          if (row < begin || row >= end) continue;
          float* to = buffers.result() + row * width;
#pragma omp simd
          for (int64_t column = 0; column < width; ++column) to[column] += from[column];
        }
      }
    });
    return absl::OkStatus();
  };
  return Kernel{"gather-grad", run, reader.scratch_bytes()};
}

absl::StatusOr<Kernel> CompileEmbeddingBag(const Node& node, const CompileContext& context) {
  const Sizes table = SizesOf(node.operand(0));
  const int64_t width = table[1];
  const int64_t bag = SizesOf(node.operand(1)).back();
  const IndexReader reader(node, {table[0]});
  const int threads = ThreadsFor(2 * reader.count() * width * int64_t{sizeof(float)}, context.threads);
  const auto run = [=](const Buffers& buffers) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const int64_t* indices, reader.Read(buffers));
    ParallelFor(threads, reader.count() / bag, [&](int64_t begin, int64_t end, int) {
      BlendRows({end - begin, bag, width, indices + begin * bag, nullptr, width}, buffers.operand(0),
                buffers.result() + begin * width);
    });
    return absl::OkStatus();
  };
  return Kernel{"embedding-bag", run, reader.scratch_bytes()};
}

}  // namespace

KernelFamily GatherKernels() {
  return {{Ops<ops::Gather>(), Always, GatherLayouts, CompileGather},
          {Ops<ops::GatherND>(), Always, nullptr, CompileGatherND},
          {Ops<ops::GatherElements>(), Always, nullptr, CompileGatherElements},
          {Ops<ops::ScatterElements>(), SupportsScatterElements, nullptr, CompileScatterElements},
          {Ops<ops::ScatterND>(), SupportsScatterND, nullptr, CompileScatterND, true},
          {Ops<ops::TensorScatter>(), Always, nullptr, CompileTensorScatter},
          {Ops<ops::GatherGrad>(), NeedsFloat, nullptr, CompileGatherGrad},
          {Ops<EmbeddingBag>(), NeedsFloat, nullptr, CompileEmbeddingBag}};
}

}  // namespace graphopt::onednn
