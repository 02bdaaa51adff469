// Pooling over windows, with channels last.
#include "graphopt/ir/ops/pooling.h"

#include <cmath>
#include <limits>

#include "backends/onednn/parallel.h"
#include "backends/onednn/primitives/primitives.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/images/sliding_window.h"

namespace graphopt::onednn {
namespace {

// oneDNN spends code or time on each tap, even on those that never meet the image.
constexpr int64_t kMostSpareTaps = 256;

struct Pooling {
  ops::Windowing window;
  dnnl::algorithm algorithm;
  Sizes before;
  // Includes what the last window of ceil mode hangs over.
  Sizes after;
};

absl::StatusOr<Pooling> DescribePooling(const Node& node) {
  const auto* average = node.As<ops::AveragePool>();
  Pooling pooling{average ? average->window : node.As<ops::MaxPool>()->window, dnnl::algorithm::pooling_max};
  const Sizes image = SizesOf(node.operand(0));
  const Sizes result = SizesOf(node.result());
  const int rank = pooling.window.rank();
  if (rank > 3) return Unsupported("it has more than three spatial axes");
  const Sizes pads = ops::PoolPads(pooling.window, ops::Spatial(image),
                                   average ? ops::SamePads::kCoverGaps : ops::SamePads::kIgnoreGaps);
  bool is_padded = false;
  bool hangs_over = false;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t extent = pooling.window.extent(axis);
    const int64_t reach = (result[axis + 2] - 1) * pooling.window.strides[axis] + extent - image[axis + 2] - pads[axis];
    if (pads[axis] < 0) return Unsupported("its first window starts within the image");
    if (extent > image[axis + 2] + kMostSpareTaps) return Unsupported("its window is far larger than the image");
    pooling.before.push_back(pads[axis]);
    pooling.after.push_back(std::max<int64_t>(reach, 0));
    is_padded |= pads[axis] > 0 || pads[axis + rank] > 0;
    hangs_over |= reach > pads[axis + rank];
    // With gaps, the taps of a window may even straddle the image.
    if (std::max(pads[axis], reach) >= extent || pooling.window.dilations[axis] > image[axis + 2]) {
      return Unsupported("a window may lie wholly in the padding");
    }
  }
  if (!average) return pooling;
  const bool counts_padding =
      average->counts_overhang() ? is_padded || hangs_over : average->count_include_pad && is_padded;
  if (counts_padding && hangs_over && !average->counts_overhang())
    return Unsupported("oneDNN would count what the last window hangs over");
  pooling.algorithm =
      counts_padding ? dnnl::algorithm::pooling_avg_include_padding : dnnl::algorithm::pooling_avg_exclude_padding;
  return pooling;
}

absl::Status SupportsPooling(const Node& node) {
  ABSL_RETURN_IF_ERROR(NeedsFloat(node));
  ABSL_RETURN_IF_ERROR(NeedsOneResult(node));
  return DescribePooling(node).status();
}

// oneDNN starts each maximum at the lowest float, so that is what it gives for a window of only -inf or NaN.
class MaximumRepair {
 public:
  MaximumRepair(const Node& node, Pooling pooling, int threads)
      : pooling_(std::move(pooling)),
        image_(SizesOf(node.operand(0))),
        result_(SizesOf(node.result())),
        count_(CountOf(node.result())),
        threads_(ThreadsFor(count_ * int64_t{sizeof(float)}, threads)) {}

  void Run(const float* image, float* result) const {
    ParallelFor(threads_, count_, [&](int64_t begin, int64_t end, int /*thread*/) {
      int is_needed = 0;
#pragma omp simd reduction(| : is_needed)
      for (int64_t i = begin; i < end; ++i) is_needed |= static_cast<int>(result[i] == kLowest);
      for (int64_t i = begin; is_needed != 0 && i < end; ++i) {
        if (result[i] == kLowest) result[i] = MaximumAt(i, image);
      }
    });
  }

 private:
  static constexpr float kLowest = std::numeric_limits<float>::lowest();

  float MaximumAt(int64_t position, const float* image) const {
    const ops::Windowing& window = pooling_.window;
    const int64_t channels = image_[1];
    int64_t sample = position / channels;
    Sizes place(window.rank()), tap(window.rank());
    for (int axis = window.rank() - 1; axis >= 0; sample /= result_[2 + axis--])
      place[axis] = sample % result_[2 + axis];
    float maximum = std::numeric_limits<float>::quiet_NaN();
    do {
      int64_t pixel = sample;
      bool is_inside = true;
      for (int axis = 0; axis < window.rank(); ++axis) {
        const int64_t at =
            place[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] - pooling_.before[axis];
        is_inside &= at >= 0 && at < image_[2 + axis];
        pixel = pixel * image_[2 + axis] + at;
      }
      if (is_inside) maximum = std::fmax(maximum, image[pixel * channels + position % channels]);
    } while (Advance(tap, window.kernel_shape));
    return maximum;
  }

  Pooling pooling_;
  Sizes image_;
  Sizes result_;
  int64_t count_;
  int threads_;
};

absl::StatusOr<Kernel> CompilePooling(const Node& node, const CompileContext& context) {
  ABSL_ASSIGN_OR_RETURN(const Pooling pooling, DescribePooling(node));
  PrimitiveKernel kernel(node, context);
  Sizes gaps = pooling.window.dilations;
  for (int64_t& gap : gaps) --gap;
  const dnnl::memory::desc image = Describe(node.operand(0));
  const dnnl::memory::desc result = Describe(node.result());
  kernel.Add(dnnl::pooling_forward::primitive_desc(Engine(), dnnl::prop_kind::forward_inference, pooling.algorithm,
                                                   image, result, pooling.window.strides, pooling.window.kernel_shape,
                                                   gaps, pooling.before, pooling.after, PrimitiveAttributes()),
             {{DNNL_ARG_SRC, PrimitiveKernel::Operand(0, image)}, {DNNL_ARG_DST, PrimitiveKernel::Result(0, result)}});
  Kernel pool = std::move(kernel).Finish();
  if (node.Is<ops::AveragePool>()) return pool;
  pool.run = [run = std::move(pool.run),
              repair = MaximumRepair(node, pooling, context.threads)](const Buffers& buffers) -> absl::Status {
    ABSL_RETURN_IF_ERROR(run(buffers));
    repair.Run(buffers.operand(0), buffers.result());
    return absl::OkStatus();
  };
  return pool;
}

}  // namespace

KernelFamily PoolingKernels() {
  return {{Ops<ops::MaxPool, ops::AveragePool>(), SupportsPooling, ChannelsLastLayouts, CompilePooling}};
}

}  // namespace graphopt::onednn
