// The gradients of a convolution's weights and bias, from images with channels last.
#include "backends/onednn/conv/convolution.h"
#include "backends/onednn/conv/plain_conv.h"
#include "backends/onednn/primitives/primitives.h"
#include "backends/onednn/training/training_ops.h"

namespace graphopt::onednn {
namespace {

NodeLayouts WeightGradLayouts(const Node& node) {
  const Layout layout = ChannelsLast(node.operand(0)->type().rank());
  return {{layout, layout}};
}

dnnl::convolution_backward_weights::primitive_desc DescribeWeightGrad(const Node& node) {
  const ops::Conv conv = ConvOfWeightGrad(node);
  const auto [strides, gaps, before, after] = DescribeWindow(conv.window, conv.window.pads);
  const dnnl::memory::desc image = DescribeImage(node.operand(0));
  const dnnl::memory::desc gradient = DescribeImage(node.operand(1));
  const dnnl::memory::desc weights = DescribeConvWeights(SizesOf(node.result()), conv.group);
  const dnnl::memory::desc bias = node.num_results() > 1 ? Describe(node.result(1)) : dnnl::memory::desc();
  const dnnl::convolution_forward::primitive_desc forward(Engine(), dnnl::prop_kind::forward_training,
                                                          dnnl::algorithm::convolution_direct, image,
                                                          AnyLayout(weights), gradient, strides, gaps, before, after);
  return {Engine(), dnnl::algorithm::convolution_direct,
          image,    AnyLayout(weights),
          bias,     gradient,
          strides,  gaps,
          before,   after,
          forward,  PrimitiveAttributes()};
}

Kernel CompilePrimitive(const Node& node, const CompileContext& context) {
  PrimitiveKernel kernel(node, context);
  const dnnl::convolution_backward_weights::primitive_desc descriptor = DescribeWeightGrad(node);
  const dnnl::memory::desc weights = DescribeConvWeights(SizesOf(node.result()), ConvOfWeightGrad(node).group);
  const Argument result = PrimitiveKernel::Result(0, weights);
  const bool is_plain = descriptor.diff_weights_desc() == weights;
  const Argument written = is_plain ? result : kernel.Scratch(descriptor.diff_weights_desc());
  std::map<int, Argument> arguments = {{DNNL_ARG_SRC, PrimitiveKernel::Operand(0, descriptor.src_desc())},
                                       {DNNL_ARG_DIFF_DST, PrimitiveKernel::Operand(1, descriptor.diff_dst_desc())},
                                       {DNNL_ARG_DIFF_WEIGHTS, written}};
  if (node.num_results() > 1)
    arguments.emplace(DNNL_ARG_DIFF_BIAS, PrimitiveKernel::Result(1, Describe(node.result(1))));
  kernel.Add(descriptor, std::move(arguments));
  if (!is_plain) kernel.AddReorder(written, result);
  return std::move(kernel).Finish();
}

absl::StatusOr<Kernel> CompileWeightGrad(const Node& node, const CompileContext& context) {
  // Winograd's transforms mix the taps, and oneDNN skips the padding.
  const auto compile = node.op().RunsOn<Winograd>() ? CompileWinogradWeightGrad : CompilePrimitive;
  return ResummingNonFinite(compile(node, context), node, context);
}

}  // namespace

absl::Status WeightGradNeedsPanels(const Node& node) {
  return IsSlow(DescribeWeightGrad(node)) ? absl::OkStatus() : Unsupported("oneDNN has a fast kernel for it");
}

KernelFamily WeightGradKernels() {
  return {{Ops<ops::ConvWeightGrad>(), IsPlainConvolution, WeightGradLayouts, CompileWeightGrad},
          {Ops<ops::ConvWeightGrad>(), IsPlainConvolution, WeightGradLayouts, CompilePanelWeightGrad, false,
           kOpId<Panels>}};
}

}  // namespace graphopt::onednn
