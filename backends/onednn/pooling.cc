// Pooling over windows, with channels last.
#include "graphopt/ir/ops/pooling.h"

#include "backends/onednn/primitives.h"

namespace graphopt::onednn {
namespace {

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
  const Sizes pads = pooling.window.ResolvePads({image.begin() + 2, image.end()});
  bool is_padded = false;
  bool hangs_over = false;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t extent = pooling.window.extent(axis);
    const int64_t reach = (result[axis + 2] - 1) * pooling.window.strides[axis] + extent - image[axis + 2] - pads[axis];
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
  const bool counts_padding = average->count_include_pad && is_padded;
  if (counts_padding && hangs_over) return Unsupported("oneDNN would count what the last window hangs over");
  pooling.algorithm =
      counts_padding ? dnnl::algorithm::pooling_avg_include_padding : dnnl::algorithm::pooling_avg_exclude_padding;
  return pooling;
}

absl::Status SupportsPooling(const Node& node) {
  ABSL_RETURN_IF_ERROR(NeedsFloat(node));
  ABSL_RETURN_IF_ERROR(NeedsOneResult(node));
  return DescribePooling(node).status();
}

absl::StatusOr<Kernel> CompilePooling(const Node& node, const Target& target) {
  ABSL_ASSIGN_OR_RETURN(const Pooling pooling, DescribePooling(node));
  PrimitiveKernel kernel(node, target);
  Sizes gaps = pooling.window.dilations;
  for (int64_t& gap : gaps) --gap;
  const dnnl::memory::desc image = Describe(node.operand(0));
  const dnnl::memory::desc result = Describe(node.result());
  kernel.Add(dnnl::pooling_forward::primitive_desc(Engine(), dnnl::prop_kind::forward_inference, pooling.algorithm,
                                                   image, result, pooling.window.strides, pooling.window.kernel_shape,
                                                   gaps, pooling.before, pooling.after, PrimitiveAttributes()),
             {{DNNL_ARG_SRC, PrimitiveKernel::Operand(0, image)}, {DNNL_ARG_DST, PrimitiveKernel::Result(0, result)}});
  return std::move(kernel).Finish();
}

}  // namespace

Lowerings PoolingLowerings() {
  return {{Ops<ops::MaxPool, ops::AveragePool>(), SupportsPooling, ChannelsLastLayouts, CompilePooling}};
}

}  // namespace graphopt::onednn
