// Pooling over windows, with channels last.
#include "graphopt/ir/ops/pooling.h"

#include <limits>

#include "backends/onednn/codes/code_ops.h"
#include "backends/onednn/codes/quantization.h"
#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/rows.h"
#include "ir/ops/images/sliding_window.h"

namespace graphopt::onednn {
namespace {

// Adjacent places along one axis whose windows have the same taps within the image.
struct Places {
  int64_t first;
  int64_t count;
  // Where the first such tap of the first place lies.
  int64_t start;
  int64_t taps;
  // What this axis contributes to the divisor of a mean.
  int64_t divisor;
};

// A task is one row of the result, which runs along the last axis.
class Pooler {
 public:
  Pooler(const Node& node, const CompileContext& context)
      : is_mean_(node.Is<ops::AveragePool>()),
        window_(is_mean_ ? node.As<ops::AveragePool>()->window : node.As<ops::MaxPool>()->window),
        image_(SizesOf(node.operand(0))),
        result_(SizesOf(node.result())),
        strides_(Strides(*node.operand(0))),
        rows_(CountOf(node.result()) / result_[1] / result_.back()),
        threads_(
            ThreadsFor((CountOf(node.operand(0)) + CountOf(node.result())) * int64_t{sizeof(float)}, context.threads)) {
    const Sizes pads =
        ops::PoolPads(window_, ops::Spatial(image_), is_mean_ ? ops::SamePads::kCoverGaps : ops::SamePads::kIgnoreGaps);
    for (int axis = 0; axis < window_.rank(); ++axis) {
      axes_.push_back(PlacesAlong(axis, pads, node.As<ops::AveragePool>()));
      most_taps_ *= std::max<int64_t>(std::ranges::max(axes_.back(), {}, &Places::taps).taps, 1);
    }
  }

  int64_t scratch_bytes() const { return threads_ * RoundUp(most_taps_, 8) * int64_t{sizeof(int64_t)}; }

  absl::Status operator()(const Buffers& buffers) const {
    ParallelFor(threads_, rows_, [&](int64_t begin, int64_t end, int thread) {
      int64_t* const offsets = static_cast<int64_t*>(buffers.scratch) + thread * RoundUp(most_taps_, 8);
      for (int64_t row = begin; row < end; ++row) {
        for (const Places& places : axes_.back()) Pool(buffers, row, places, offsets);
      }
    });
    return absl::OkStatus();
  }

 private:
  // Only the last axis has its places merged.
  std::vector<Places> PlacesAlong(int axis, const Sizes& pads, const ops::AveragePool* mean) const {
    const int64_t size = image_[axis + 2], gap = window_.dilations[axis], all_taps = window_.kernel_shape[axis];
    std::vector<Places> list;
    for (int64_t place = 0; place < result_[axis + 2]; ++place) {
      const int64_t origin = place * window_.strides[axis] - pads[axis];
      const auto taps_before = [&](int64_t end) {
        return std::min(CeilDiv(std::max<int64_t>(end - origin, 0), gap), all_taps);
      };
      const int64_t skipped = taps_before(0), taps = taps_before(size) - skipped;
      int64_t divisor = mean && mean->count_include_pad ? taps_before(size + pads[axis + window_.rank()]) : taps;
      if (mean && mean->counts_overhang()) divisor = all_taps;
      if (axis == window_.rank() - 1 && taps == all_taps && !list.empty() && list.back().taps == taps) {
        ++list.back().count;
      } else {
        list.push_back({place, 1, origin + skipped * gap, taps, divisor});
      }
    }
    return list;
  }

  void Pool(const Buffers& buffers, int64_t row, const Places& in_row, int64_t* offsets) const {
    float* const result = buffers.result() + (row * result_.back() + in_row.first) * result_[1];
    int64_t taps = 1, start = 0;
    double divisor = 1;
    offsets[0] = 0;
    for (int axis = window_.rank() - 1; axis >= 0 && taps > 0; --axis) {
      const bool is_last = axis == window_.rank() - 1;
      const Places& places = is_last ? in_row : axes_[axis][row % result_[axis + 2]];
      if (!is_last) row /= result_[axis + 2];
      const int64_t step = window_.dilations[axis] * strides_[axis + 2];
      for (int64_t tap = taps; tap < taps * places.taps; ++tap) offsets[tap] = offsets[tap - taps] + step;
      taps *= places.taps;
      start += places.start * strides_[axis + 2];
      divisor *= static_cast<double>(places.divisor);
    }
    if (taps == 0) {
      std::fill_n(result, in_row.count * result_[1], is_mean_ ? 0 : std::numeric_limits<float>::lowest());
      return;
    }
    FoldWindows({.fold = is_mean_ ? Fold::kSum : Fold::kMaxOfNumbers,
                 .offsets = offsets,
                 .taps = taps,
                 .channels = result_[1],
                 .windows = in_row.count,
                 .window_stride = window_.strides.back() * result_[1],
                 .scale = is_mean_ ? static_cast<float>(1 / divisor) : 1},
                buffers.operand(0) + row * strides_[0] + start, result);
  }

  bool is_mean_;
  ops::Windowing window_;
  Sizes image_;
  Sizes result_;
  Sizes strides_;
  int64_t rows_;
  int threads_;
  std::vector<std::vector<Places>> axes_;
  int64_t most_taps_ = 1;
};

absl::Status SupportsPooling(const Node& node) {
  const bool pools_codes =
      node.Is<ops::MaxPool>() && HoldsByteCodes(node.result()) && node.result()->type().rank() <= 4;
  if (!pools_codes) ABSL_RETURN_IF_ERROR(NeedsFloat(node));
  return NeedsOneResult(node);
}

Kernel CompilePooling(const Node& node, const CompileContext& context) {
  if (HoldsByteCodes(node.result())) return CompileCodePool(node, context);
  const Pooler pooler(node, context);
  return {"pool", pooler, pooler.scratch_bytes()};
}

}  // namespace

KernelFamily PoolingKernels() {
  return {{Ops<ops::MaxPool, ops::AveragePool>(), SupportsPooling, ChannelsLastLayouts, CompilePooling}};
}

}  // namespace graphopt::onednn
