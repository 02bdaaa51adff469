// The gradients of pooling, with channels last. A table lists the pixels of each window, so one kernel serves every
// rank and geometry.
#include <limits>

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/panel.h"
#include "backends/onednn/simd/training/unpooling.h"
#include "graphopt/ir/ops/training.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/images/sliding_window.h"

namespace graphopt::onednn {
namespace {

ops::Windowing WindowOf(const Node& node) {
  ops::Windowing window = node.Is<ops::MaxPoolGrad>() ? node.As<ops::MaxPoolGrad>()->pool.window
                                                      : node.As<ops::AveragePoolGrad>()->pool.window;
  window.FillDefaults(node.result()->type().rank() - 2);
  return window;
}

Sizes SpatialSizes(const Value* image) {
  const Sizes sizes = SizesOf(image);
  return {sizes.begin() + 2, sizes.end()};
}

int64_t PixelsOf(const Value* image) { return CountOf(image) / SizesOf(image)[0] / SizesOf(image)[1]; }

struct WindowTable {
  explicit WindowTable(const Node& node) {
    const ops::Windowing window = WindowOf(node);
    const auto* average = node.As<ops::AveragePoolGrad>();
    const Sizes image = SpatialSizes(node.result()), places = SpatialSizes(node.operand(0));
    const Sizes pads = ops::PoolPads(window, image, average ? ops::SamePads::kCoverGaps : ops::SamePads::kIgnoreGaps);
    const int rank = window.rank();
    Sizes place(rank), tap(rank);
    do {
      int64_t counted = 0;
      do {
        int64_t pixel = 0;
        bool is_inside = true, hangs_over = false;
        for (int axis = 0; axis < rank; ++axis) {
          const int64_t at = place[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] - pads[axis];
          is_inside &= at >= 0 && at < image[axis];
          hangs_over |= at >= image[axis] + pads[rank + axis];
          pixel = pixel * image[axis] + at;
        }
        if (is_inside) pixels.push_back(static_cast<int32_t>(pixel));
        counted +=
            average && average->pool.count_include_pad ? !hangs_over || average->pool.counts_overhang() : is_inside;
      } while (Advance(tap, window.kernel_shape));
      starts.push_back(static_cast<int32_t>(pixels.size()));
      shares.push_back(1 / static_cast<float>(counted));
    } while (Advance(place, places));
  }

  std::vector<int32_t> starts = {0};
  std::vector<int32_t> pixels;
  std::vector<float> shares;
};

absl::Status SupportsPoolingGrad(const Node& node) {
  ABSL_RETURN_IF_ERROR(NeedsKnownSizes(node));
  int64_t taps = PixelsOf(node.operand(0));
  const Sizes kernel = WindowOf(node).kernel_shape;
  for (const int64_t size : kernel) taps *= size;
  if (std::max(taps, PixelsOf(node.result())) > std::numeric_limits<int32_t>::max())
    return Unsupported("an image is too large");
  return NeedsFloat(node);
}

NodeLayouts PoolingGradLayouts(const Node& node) {
  const Layout layout = ChannelsLast(node.result()->type().rank());
  return {{layout, node.Is<ops::MaxPoolGrad>() ? layout : node.operand(1)->layout()}, {layout}};
}

absl::StatusOr<Kernel> CompilePoolingGrad(const Node& node, const CompileContext& context) {
  const auto table = std::make_shared<const WindowTable>(node);
  const bool takes_maxima = node.Is<ops::MaxPoolGrad>();
  const int64_t images = SizesOf(node.result())[0], channels = SizesOf(node.result())[1];
  const int64_t pixels = PixelsOf(node.result()), windows = PixelsOf(node.operand(0));
  const int threads = ThreadsFor(2 * CountOf(node.result()) * int64_t{sizeof(float)}, context.threads);
  // Windows may overlap, so threads that share an image each take some of its channels.
  const int64_t width = RoundUp(CeilDiv(channels, CeilDiv(threads, images)), VectorLanes());
  const int64_t parts = CeilDiv(channels, width);
  const auto run = [=](const Buffers& buffers) {
    ParallelFor(threads, images * parts, [&](int64_t begin, int64_t end, int) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t image = task / parts, channel = task % parts * width, start = image * pixels * channels + channel;
        const PoolWindows part{windows, table->starts.data(), table->pixels.data(), channels,
                               std::min(width, channels - channel)};
        const float* dy = buffers.operand(0) + image * windows * channels + channel;
        float* dx = buffers.result() + start;
        if (parts == 1) std::fill_n(dx, pixels * channels, 0.0F);
        for (int64_t i = 0; parts > 1 && i < pixels; ++i) std::fill_n(dx + i * channels, part.channels, 0.0F);
        takes_maxima ? SpreadToMaxima(part, dy, buffers.operand(1) + start, dx)
                     : SpreadEvenly(part, dy, table->shares.data(), dx);
      }
    });
    return absl::OkStatus();
  };
  return Kernel{.implementation = "unpool", .run = run, .unread = takes_maxima ? std::vector<int>{} : std::vector{1}};
}

}  // namespace

KernelFamily PoolingGradKernels() {
  return {{Ops<ops::MaxPoolGrad, ops::AveragePoolGrad>(), SupportsPoolingGrad, PoolingGradLayouts, CompilePoolingGrad}};
}

}  // namespace graphopt::onednn
