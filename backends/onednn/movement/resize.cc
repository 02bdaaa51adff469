// Resize of one or two axes, in every mode, from the same tables of taps as the reference.
#include "graphopt/ir/ops/resize.h"

#include "backends/onednn/kernels.h"
#include "backends/onednn/movement/spaced_pixels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/lowering/layouts.h"
#include "ir/graph/only_user.h"
#include "ir/ops/images/resize_taps.h"

namespace graphopt::onednn {
namespace {

struct Filter {
  int64_t from = 1;
  int64_t to = 1;
  int64_t taps = 1;
  Sizes indices = {0};
  std::vector<float> weights = {1};
};

struct Resizing {
  // Ascending.
  Sizes axes;
  std::vector<Filter> filters;
};

absl::StatusOr<Resizing> DescribeResize(const Node& node) {
  const Sizes sizes = SizesOf(node.operand(0));
  ABSL_ASSIGN_OR_RETURN(const std::vector<ops::ResizeTaps> tables, ops::ComputeResizeTaps(node));
  Resizing resizing;
  for (int64_t axis = 0; axis < std::ssize(tables); ++axis) {
    const ops::ResizeTaps& table = tables[axis];
    if (!table.outside.empty()) return Unsupported("it extrapolates");
    if (table.is_identity) continue;
    resizing.axes.push_back(axis);
    resizing.filters.push_back(
        {sizes[axis], table.size(), table.width, table.indices, {table.weights.begin(), table.weights.end()}});
  }
  if (resizing.axes.size() > 2) return Unsupported("it resizes more than two axes");
  return resizing;
}

absl::Status SupportsResize(const Node& node) {
  ABSL_RETURN_IF_ERROR(NeedsFloat(node));
  return HasKnownSizes(node) ? DescribeResize(node).status() : absl::OkStatus();
}

// An enlarged image that leaves the graph is better reordered while it is small.
NodeLayouts ResizeLayouts(const Node& node) {
  const Value* result = node.result();
  const bool is_output = OnlyUser(result) && OnlyUser(result)->is_return();
  const bool reorders_first = is_output && TypicalCount(result) >= 16 * TypicalCount(node.operand(0));
  const Sizes order =
      WithAxesTogether(AxisOrder(reorders_first ? Layout{} : node.operand(0)->layout(), result->type().rank()),
                       HasKnownSizes(node) ? DescribeResize(node)->axes : AxesAfterChannels(node));
  return {{order}, {order}};
}

// A row of the result blends rows of the operand, and pixels along them. The pixels are the slower of the two, so they
// are blended on whichever side has fewer rows.
class Resizer {
 public:
  Resizer(const Node& node, const Resizing& resizing, int threads)
      : down_(resizing.filters.size() == 2 ? resizing.filters[0] : Filter{}),
        across_(resizing.filters.back()),
        pixel_(Strides(*node.operand(0))[resizing.axes.back()]),
        writer_(node.result(), to_row_ * int64_t{sizeof(float)}),
        rows_(CountOf(node.result()) / to_row_),
        threads_(ThreadsFor(rows_ * (from_row_ + to_row_) * int64_t{sizeof(float)}, threads)) {
    // The taps of one row are neighbours, so they fall into different slots.
    for (const int64_t row : down_.indices) slots_.push_back(row % down_.taps);
  }

  int64_t scratch_bytes() const { return threads_ * scratch_floats_ * int64_t{sizeof(float)}; }

  absl::Status operator()(const Buffers& buffers) const {
    ParallelFor(threads_, rows_, [&](int64_t begin, int64_t end, int thread) {
      float* scratch = static_cast<float*>(buffers.scratch) + thread * scratch_floats_;
      char* staged = reinterpret_cast<char*>(scratch + blend_floats_);
      const float* held[kMaxHeldRows] = {};
      for (int64_t row = begin; row < end; ++row) {
        const float* plane = buffers.operand(0) + row / down_.to * down_.from * from_row_;
        const int64_t tap = row % down_.to * down_.taps;
        auto* result = reinterpret_cast<float*>(writer_.Open(buffers.result<char>(), row, staged));
        if (down_.taps == 1 && down_.weights[tap] == 1) {
          BlendPixels(plane + down_.indices[tap] * from_row_, result);
        } else if (holds_rows_) {
          for (int64_t i = tap; i < tap + down_.taps; ++i) {
            const float* source = plane + down_.indices[i] * from_row_;
            if (std::exchange(held[slots_[i]], source) != source) BlendPixels(source, scratch + slots_[i] * to_row_);
          }
          BlendRows({1, down_.taps, to_row_, &slots_[tap], &down_.weights[tap], 0}, scratch, result);
        } else {
          BlendRows({1, down_.taps, from_row_, &down_.indices[tap], &down_.weights[tap], 0}, plane, scratch);
          BlendPixels(scratch, result);
        }
        writer_.Close(buffers.result<char>(), row, staged);
      }
    });
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kMaxHeldRows = 4;

  void BlendPixels(const float* from, float* to) const {
    BlendRows({across_.to, across_.taps, pixel_, across_.indices.data(), across_.weights.data(), pixel_}, from, to);
  }

  Filter down_;
  Filter across_;
  int64_t pixel_;
  int64_t from_row_ = across_.from * pixel_;
  int64_t to_row_ = across_.to * pixel_;
  bool holds_rows_ = down_.to > down_.from&& down_.taps <= kMaxHeldRows;
  int64_t blend_floats_ = RoundUp(holds_rows_ ? down_.taps * to_row_ : from_row_, 16);
  RowWriter writer_;
  int64_t scratch_floats_ = blend_floats_ + writer_.scratch_bytes() / int64_t{sizeof(float)};
  int64_t rows_;
  int threads_;
  Sizes slots_;
};

absl::StatusOr<Kernel> CompileResize(const Node& node, const CompileContext& context) {
  ABSL_ASSIGN_OR_RETURN(const Resizing resizing, DescribeResize(node));
  if (resizing.axes.empty()) return Kernel{"view"};
  ABSL_RETURN_IF_ERROR(LieTogether(node.operand(0), resizing.axes));
  const Resizer resizer(node, resizing, context.threads);
  return Kernel{"resize", resizer, resizer.scratch_bytes()};
}

}  // namespace

KernelFamily ResizeKernels() {
  return {{Ops<ops::Resize>(), SupportsResize, ResizeLayouts, CompileResize, false, {}, SpacesRowsOfPixels}};
}

}  // namespace graphopt::onednn
