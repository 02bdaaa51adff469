// Convolutions, with channels last.
#include "backends/onednn/conv/convolution.h"

#include <algorithm>

#include "backends/onednn/conv/plain_conv.h"
#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/movement/spaced_pixels.h"
#include "backends/onednn/primitives/primitives.h"

namespace graphopt::onednn {
namespace {

NodeLayouts ConvLayouts(const Node& node) {
  NodeLayouts layouts = ChannelsLastLayouts(node);
  layouts.operands.resize(kResidual);
  layouts.operands.push_back(layouts.results[0]);
  if (node.op().RunsOn<Narrow>()) layouts.operands[kWeights] = layouts.results[0];
  if (node.op().RunsOn<Bands>() && ReadsPlanes(node)) layouts.operands[kInput] = {};
  return layouts;
}

Kernel CompilePrimitive(const Node& node, const CompileContext& context) {
  PrimitiveKernel kernel(node, context);
  const FusedConv& op = *node.As<FusedConv>();
  const auto [strides, gaps, before, after] = DescribeWindow(op.conv.window, op.conv.window.pads);
  const dnnl::memory::desc weights = DescribeConvWeights(SizesOf(node.operand(kWeights)), op.conv.group);
  const dnnl::memory::desc image = Describe(node.operand(kInput));
  const dnnl::memory::desc result = Describe(node.result());
  const dnnl::memory::desc bias = node.operand(kBias) ? Describe(node.operand(kBias)) : dnnl::memory::desc();
  const dnnl::convolution_forward::primitive_desc descriptor(
      Engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct, image, AnyLayout(weights),
      bias, result, strides, gaps, before, after, ProductAttributes(node));
  return std::move(kernel).FinishAsProduct(descriptor, weights, op.activation);
}

// These kernels skip the padding, which weights that are not finite must meet.
template <Kernel (*kCompile)(const Node&, const CompileContext&)>
Kernel Guarded(const Node& node, const CompileContext& context) {
  return GuardingWeights(kCompile(node, context), node, context);
}

}  // namespace

absl::Status SuitsPanels(const Node& node) {
  const ops::Conv& conv = node.As<FusedConv>()->conv;
  const auto all_are = [](const Sizes& values, int64_t value) {
    return std::ranges::count(values, value) == std::ssize(values);
  };
  if (conv.group != 1) return Unsupported("it has groups");
  if (!all_are(conv.window.kernel_shape, 1) || !all_are(conv.window.strides, 1) || !all_are(conv.window.pads, 0)) {
    return Unsupported("it is no plain 1x1 convolution");
  }
  return absl::OkStatus();
}

Kernel CompilePanelConv(const Node& node, const CompileContext& context) {
  const Sizes weights = SizesOf(node.operand(kWeights));
  return CompileMatrixProduct(node,
                              {.rows = CountOf(node.result()) / weights[0],
                               .columns = weights[0],
                               .depth = weights[1],
                               .left_stride = weights[1],
                               .right_row_stride = 1,
                               .right_column_stride = weights[1],
                               .result_stride = PixelStride(node.result()),
                               .epilogue = context.EpilogueOf(node.As<FusedConv>()->activation)},
                              context);
}

KernelFamily ConvolutionKernels() {
  return {{Ops<ops::Conv>(), IsPlainConvolution},
          {Ops<FusedConv>(), IsPlainConvolution, ConvLayouts, Guarded<CompilePrimitive>},
          {Ops<FusedConv>(), IsPlainConvolution, ConvLayouts, Guarded<CompileNarrowConv>, false, kOpId<Narrow>},
          {Ops<FusedConv>(), IsPlainConvolution, ConvLayouts, Guarded<CompileSignalConv>, false, kOpId<Signal>},
          {Ops<FusedConv>(), IsPlainConvolution, ConvLayouts, CompileSignalWinograd, false, kOpId<SignalTiles>},
          {Ops<FusedConv>(), IsPlainConvolution, ConvLayouts, CompileWinograd, false, kOpId<Winograd>, SpacesPixels},
          {Ops<FusedConv>(), IsPlainConvolution, ConvLayouts, CompilePanelConv, false, kOpId<Panels>, SpacesPixels},
          {Ops<FusedConv>(), IsPlainConvolution, ConvLayouts, CompileBandConv, false, kOpId<Bands>, SpacesPixels},
          {Ops<FusedConv>(), IsPlainConvolution, ConvLayouts, CompilePatchConv, false, kOpId<Patches>, SpacesPixels}};
}

}  // namespace graphopt::onednn
