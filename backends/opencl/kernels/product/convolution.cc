// Convolutions and both of their gradients, each as the product of product.h.
#include <numeric>

#include "backends/opencl/kernels/kernels.h"
#include "backends/opencl/kernels/product/product.h"
#include "backends/rounding.h"
#include "graphopt/ir/ops/training.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/strided.h"

namespace graphopt::opencl {
namespace {

struct Factor {
  explicit Factor(const Value* value) : sizes(SizesOf(value)), strides(Strides(*value)) {}

  Sizes spatial_sizes() const { return {sizes.begin() + 2, sizes.end()}; }

  Sizes sizes;
  Sizes strides;
};

// The three tensors of a product, each with two axes and then the spatial ones.
struct Factors {
  explicit Factors(const Node& node)
      : left(node.operand(kInput)), right(node.operand(kWeights)), result(node.result()) {}

  // Axis `i` of a window that slides over the left factor.
  SpatialAxis Sliding(int i, int64_t origin, int64_t stride, int64_t dilation) const {
    return {.places = result.sizes[i + 2],
            .taps = right.sizes[i + 2],
            .size = left.sizes[i + 2],
            .origin = origin,
            .stride = stride,
            .dilation = dilation,
            .strides = {left.strides[i + 2], right.strides[i + 2], result.strides[i + 2]}};
  }

  Factor left;
  Factor right;
  Factor result;
};

// `shape` is that of the first group, and `next` leads to the second. Groups with one channel of the image each become
// the columns of one depthwise product.
ProductShape InGroups(ProductShape shape, int64_t groups, const AxisStrides& next, bool is_depthwise) {
  if (is_depthwise) {
    shape.columns_per_left = shape.columns.size;
    if (shape.columns.size == 1) shape.columns.strides = next;
    shape.columns.size *= groups;
    return shape;
  }
  for (int64_t group = 1; group < groups; ++group) {
    shape.batches.push_back({group * next.left, group * next.right, group * next.result, group * shape.columns.size});
  }
  return shape;
}

bool IsDepthwise(const Node& node, int64_t groups) { return groups > 1 && SizesOf(node.operand(kInput))[1] == groups; }

NodeLayouts ConvLayouts(const Node& node) {
  const Layout image = ChannelsLast(node.result()->type().rank());
  return {{image, {}, {}, image}, {image}};
}

void CompileConv(const Node& node, KernelBuilder& builder) {
  const FusedConv& op = *node.As<FusedConv>();
  const ops::Windowing& window = op.conv.window;
  const Factors factors(node);
  const auto& [image, weights, result] = factors;
  const int64_t channels = weights.sizes[1];
  const int64_t columns = weights.sizes[0] / op.conv.group;
  ProductShape shape{.images = {image.sizes[0], {.left = image.strides[0], .result = result.strides[0]}},
                     .channels = {channels, {.left = 1, .right = weights.strides[1]}},
                     .columns = {columns, {.right = weights.strides[0], .result = 1}},
                     .activation = op.activation};
  for (int i = 0; i < window.rank(); ++i) {
    shape.spatial.push_back(factors.Sliding(i, -window.pads[i], window.strides[i], window.dilations[i]));
  }
  const AxisStrides next = {channels, columns * weights.strides[0], columns};
  LaunchProduct(node, InGroups(shape, op.conv.group, next, IsDepthwise(node, op.conv.group)), builder);
}

// Tap t carries place i of the image to i * stride + t * dilation - pad. So the places of the result that leave one
// remainder by the stride, a phase, are reached by every few taps only: a convolution with a stride of 1 that runs
// through the image backwards. No zero is ever inserted and multiplied.
void CompileTransposed(const Node& node, KernelBuilder& builder) {
  const ops::ConvTranspose& op = *node.As<ops::ConvTranspose>();
  const Factors factors(node);
  const auto& [image, weights, result] = factors;
  const Sizes pads = op.ResolvePads(image.spatial_sizes());
  const int64_t channels = weights.sizes[0] / op.group;
  const int64_t columns = weights.sizes[1];
  Sizes phases = op.window.strides;
  for (int i = 0; i < op.window.rank(); ++i) phases[i] = std::min(phases[i], result.sizes[i + 2]);
  Sizes phase(phases.size());
  do {
    ProductShape shape{.images = {image.sizes[0], {.left = image.strides[0], .result = result.strides[0]}},
                       .channels = {channels, {.left = 1, .right = weights.strides[0]}},
                       .columns = {columns, {.right = weights.strides[1], .result = 1}},
                       .skips_outside = true};
    AxisStrides start;
    for (int i = 0; i < op.window.rank(); ++i) {
      const int64_t stride = op.window.strides[i];
      const int64_t dilation = op.window.dilations[i];
      const int64_t common = std::gcd(stride, dilation);
      const auto distance = [&](int64_t tap) { return phase[i] + pads[i] - tap * dilation; };
      int64_t first = 0;
      while (first < weights.sizes[i + 2] && distance(first) % stride != 0) ++first;
      SpatialAxis axis = factors.Sliding(i, distance(first) / stride, 1, -dilation / common);
      start.right += first * axis.strides.right;
      start.result += phase[i] * axis.strides.result;
      axis.places = CeilDiv(axis.places - phase[i], stride);
      axis.taps = CeilDiv(axis.taps - first, stride / common);
      axis.strides.right *= stride / common;
      axis.strides.result *= stride;
      shape.spatial.push_back(axis);
    }
    shape = InGroups(shape, op.group, {channels, channels * weights.strides[0], columns}, IsDepthwise(node, op.group));
    for (ProductShape::Batch& batch : shape.batches) batch.right += start.right, batch.result += start.result;
    LaunchProduct(node, std::move(shape), builder);
  } while (Advance(phase, phases));
}

// The batch is what the gradient of the weights sums over, as a convolution does over channels. So it lies innermost.
NodeLayouts WeightGradLayouts(const Node& node) {
  const int64_t rank = node.result()->type().rank();
  if (IsDepthwise(node, node.As<ops::ConvWeightGrad>()->conv.group)) return {{ChannelsLast(rank), ChannelsLast(rank)}};
  Sizes batch_last = AllAxes(rank);
  std::ranges::rotate(batch_last, batch_last.begin() + 1);
  return {{batch_last, ChannelsLast(rank)}};
}

// The gradient of the result is a window that slides over the image, with strides and dilations swapped. The image's
// channels are the product's images, and its batch is the product's channels.
void CompileWeightGrad(const Node& node, KernelBuilder& builder) {
  ops::Conv conv = node.As<ops::ConvWeightGrad>()->conv;
  conv.window.FillDefaults(node.result()->type().rank() - 2);
  const Factors factors(node);
  const auto& [image, gradient, weights] = factors;
  const Sizes pads = conv.window.ResolvePads(image.spatial_sizes());
  const int64_t all_columns = weights.sizes[0];
  const int64_t columns = all_columns / conv.group;
  ProductShape shape{.images = {weights.sizes[1], {.left = image.strides[1], .result = weights.strides[1]}},
                     .channels = {image.sizes[0], {.left = image.strides[0], .right = gradient.strides[0]}},
                     .columns = {columns, {.right = 1, .result = weights.strides[0]}}};
  for (int i = 0; i < conv.window.rank(); ++i) {
    shape.spatial.push_back(factors.Sliding(i, -pads[i], conv.window.dilations[i], conv.window.strides[i]));
  }
  const AxisStrides next = {weights.sizes[1] * image.strides[1], columns, columns * weights.strides[0]};
  LaunchProduct(node, InGroups(shape, conv.group, next, IsDepthwise(node, conv.group)), builder);

  // That of the bias is the product of a row of ones with the gradient.
  if (node.num_results() < 2 || node.result(1)->num_uses() == 0) return;
  LaunchProduct(node,
                {.channels = {CountOf(node.operand(kWeights)) / all_columns, {.right = all_columns}},
                 .columns = {all_columns, {.right = 1, .result = 1}},
                 .columns_per_left = all_columns},
                builder, builder.Constant(Tensor::Scalar(DType::kFloat32, 1)), Result{1});
}

}  // namespace

KernelFamily ConvolutionKernels() {
  return {{Ops<ops::Conv>(), IsPlainConvolution},
          {Ops<FusedConv>(), IsPlainConvolution, ConvLayouts, CompileConv},
          {Ops<ops::ConvTranspose>(), IsPlainConvolution, ChannelsLastLayouts, CompileTransposed},
          {Ops<ops::ConvWeightGrad>(), IsPlainConvolution, WeightGradLayouts, CompileWeightGrad}};
}

}  // namespace graphopt::opencl
