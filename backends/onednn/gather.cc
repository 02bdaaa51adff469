// Ops that read what a tensor of indices names. Each first checks the indices and makes them plain positions.
#include "graphopt/ir/ops/gather.h"

#include <cstring>

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/lowering/fused_ops.h"
#include "ir/numeric.h"
#include "ir/ops/strided.h"

namespace graphopt::onednn {
namespace {

// Writes operand 1 into the scratch memory as int64, none negative. The sizes that bound them repeat.
class IndexReader {
 public:
  IndexReader(const Node& node, Sizes bounds)
      : node_(&node),
        dtype_(node.operand(1)->type().dtype),
        count_(CountOf(node.operand(1))),
        bounds_(std::move(bounds)) {}

  int64_t count() const { return count_; }
  int64_t scratch_bytes() const { return count_ * int64_t{sizeof(int64_t)}; }

  absl::StatusOr<int64_t*> Read(const Buffers& buffers) const {
    auto* indices = static_cast<int64_t*>(buffers.scratch);
    LoadElements(dtype_, buffers.operands[1], 1, count_, indices);
    const int64_t period = std::ssize(bounds_);
    for (int64_t first = 0; first < period; ++first) {
      const int64_t size = bounds_[first];
      for (int64_t* index = indices + first; index < indices + count_; index += period) {
        if (*index < -size || *index >= size) {
          return Invalid(node_->Describe(), ": index ", *index, " is out of range for an axis of size ", size);
        }
        if (*index < 0) *index += size;
      }
    }
    return indices;
  }

 private:
  const Node* node_;
  DType dtype_;
  int64_t count_;
  Sizes bounds_;
};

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

absl::StatusOr<Kernel> CompileGather(const Node& node, const Target& target) {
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
  const auto run = [=, threads = ThreadsFor(2 * rows * bytes, target.threads)](const Buffers& buffers) -> absl::Status {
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

absl::StatusOr<Kernel> CompileGatherND(const Node& node, const Target& /*target*/) {
  const Sizes data = SizesOf(node.operand(0));
  const auto first = data.begin() + node.As<ops::GatherND>()->batch_dims;
  const Sizes bounds(first, first + SizesOf(node.operand(1)).back());
  const IndexReader reader(node, bounds);
  const int64_t rows = reader.count() / std::ssize(bounds);
  const int64_t rows_per_batch = rows / *CountElements(Sizes(data.begin(), first));
  const int64_t bytes = CountOf(node.result()) / rows * ElementSize(node.result()->type().dtype);
  const auto run = [=](const Buffers& buffers) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(int64_t* const indices, reader.Read(buffers));
    const int64_t* coordinate = indices;
    for (int64_t row = 0; row < rows; ++row) {
      int64_t position = row / rows_per_batch;
      for (const int64_t size : bounds) position = position * size + *coordinate++;
      indices[row] = position;
    }
    CopyRowsAt(buffers.operand<char>(0), indices, rows, bytes, buffers.result<char>());
    return absl::OkStatus();
  };
  return Kernel{"gather", run, reader.scratch_bytes()};
}

absl::StatusOr<Kernel> CompileGatherElements(const Node& node, const Target& /*target*/) {
  const int64_t axis = node.As<ops::GatherElements>()->axis;
  const IndexReader reader(node, {SizesOf(node.operand(0))[axis]});
  Sizes strides = Strides(*node.operand(0));
  const int64_t stride = std::exchange(strides[axis], 0);
  // Where each element would be read from if its index were 0.
  auto bases = std::make_shared<Sizes>();
  ForEachRow(SizesOf(node.result()), {strides}, [&](const Row& row) {
    for (int64_t i = 0; i < row.length; ++i) bases->push_back(row.offsets[0] + i * row.strides[0]);
  });
  const auto run = [=, bytes = ElementSize(node.result()->type().dtype)](const Buffers& buffers) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(int64_t* const indices, reader.Read(buffers));
    for (int64_t i = 0; i < reader.count(); ++i) indices[i] = (*bases)[i] + indices[i] * stride;
    CopyRowsAt(buffers.operand<char>(0), indices, reader.count(), bytes, buffers.result<char>());
    return absl::OkStatus();
  };
  return Kernel{"gather", run, reader.scratch_bytes()};
}

absl::StatusOr<Kernel> CompileEmbeddingBag(const Node& node, const Target& target) {
  const Sizes table = SizesOf(node.operand(0));
  const int64_t width = table[1];
  const int64_t bag = SizesOf(node.operand(1)).back();
  const IndexReader reader(node, {table[0]});
  const int threads = ThreadsFor(2 * reader.count() * width * int64_t{sizeof(float)}, target.threads);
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

Lowerings GatherLowerings() {
  return {{Ops<ops::Gather>(), Always, GatherLayouts, CompileGather},
          {Ops<ops::GatherND>(), Always, nullptr, CompileGatherND},
          {Ops<ops::GatherElements>(), Always, nullptr, CompileGatherElements},
          {Ops<EmbeddingBag>(), NeedsFloat, nullptr, CompileEmbeddingBag}};
}

}  // namespace graphopt::onednn
