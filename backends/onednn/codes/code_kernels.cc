// The kernels of CodeProduct and Recode.
#include "backends/onednn/codes/code_ops.h"
#include "backends/onednn/codes/rescaler.h"
#include "backends/onednn/parallel.h"

namespace graphopt::onednn {
namespace {

// The rows of a matrix product may come in any order.
NodeLayouts CodeProductLayouts(const Node& node) {
  const Value* codes = node.operand(kCodes);
  const Sizes order = node.As<CodeProduct>()->conv ? ChannelsLast(codes->type().rank()) : WithLastAxisInnermost(codes);
  return {{order, order}, {order}};
}

Kernel CompileCodeProduct(const Node& node, const CompileContext& context) {
  const std::optional<ops::Conv>& conv = node.As<CodeProduct>()->conv;
  Kernel kernel = conv && conv->group > 1 ? CompileDepthwiseCodes(node, context) : CompileDenseCodes(node, context);
  kernel.unread = {kCodeWeights, kWeightZeros, kOffsets};
  return kernel;
}

NodeLayouts RecodeLayouts(const Node& node) {
  const Recode& op = *node.As<Recode>();
  Sizes order = AxisOrder(*node.operand(kCodes));
  if (op.rescaling.is_per_channel())
    std::ranges::stable_partition(order, [&](int64_t axis) { return axis != op.axis; });
  return {{order, order}, {order}};
}

// Without channels, the elements are cut into rows of any length, of which the last may be shorter.
Kernel CompileRecode(const Node& node, const CompileContext& context) {
  constexpr int64_t kAnyLength = 256, kTileFloats = 4096;
  const Recode& op = *node.As<Recode>();
  const int64_t count = CountOf(node.result());
  const int64_t columns = op.rescaling.is_per_channel() ? SizesOf(node.result())[op.axis] : kAnyLength;
  const int64_t band = CeilDiv(kTileFloats, columns);
  const int threads = ThreadsFor(count * int64_t{sizeof(float)}, context.threads);
  const auto run = [=, rescale = Rescaler(node, op.rescaling, columns, context),
                    codes = Rescaler::ViewOf(node.operand(kCodes)->type().dtype, op.zero, columns)](
                       const Buffers& buffers) {
    const auto recode = [&](int64_t row, int64_t rows, int64_t length, int thread) {
      TileView from = codes;
      from.data = const_cast<uint8_t*>(buffers.operand<uint8_t>(kCodes)) + row * columns;
      rescale(buffers,
              {row, rows, 0, length, from, static_cast<float*>(buffers.scratch) + thread * band * columns, columns});
    };
    ParallelFor(threads, count / columns, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t row = begin; row < end; row += band) recode(row, std::min(band, end - row), columns, thread);
    });
    if (count % columns != 0) recode(count / columns, 1, count % columns, 0);
    return absl::OkStatus();
  };
  return {"codes", run, threads * band * columns * int64_t{sizeof(float)}};
}

}  // namespace

KernelFamily CodeKernels() {
  return {{Ops<CodeProduct>(), Always, CodeProductLayouts, CompileCodeProduct},
          {Ops<Recode>(), Always, RecodeLayouts, CompileRecode}};
}

}  // namespace graphopt::onednn
