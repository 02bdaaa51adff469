// ConvTranspose, with channels last.

#include "backends/onednn/conv/convolution.h"
#include "backends/onednn/conv/plain_conv.h"
#include "backends/onednn/primitives/primitives.h"
#include "graphopt/ir/ops/convolution.h"
#include "graphopt/lowering/layouts.h"

namespace graphopt::onednn {
namespace {

// oneDNN has the result's channels before the image's, and ONNX after them.
dnnl::memory::desc DescribeWeights(const Node& node) {
  const int64_t group = node.As<ops::ConvTranspose>()->group;
  const dnnl::memory::desc plain = DescribeConvWeights(SizesOf(node.operand(1)), group);
  Sizes sizes = plain.get_dims(), strides = plain.get_strides();
  const size_t channels = group > 1 ? 1 : 0;
  std::swap(sizes[channels], sizes[channels + 1]);
  std::swap(strides[channels], strides[channels + 1]);
  return Describe(DType::kFloat32, sizes, strides);
}

// Empty if oneDNN refuses the geometry.
dnnl::deconvolution_forward::primitive_desc DescribePrimitive(const Node& node) {
  const ops::Windowing window = WindowOfTranspose(node);
  const auto [strides, gaps, before, after] = DescribeWindow(window, window.pads);
  return {Engine(),
          dnnl::prop_kind::forward_inference,
          dnnl::algorithm::deconvolution_direct,
          DescribeImage(node.operand(0)),
          AnyLayout(DescribeWeights(node)),
          node.operand(2) ? Describe(node.operand(2)) : dnnl::memory::desc(),
          DescribeImage(node.result()),
          strides,
          gaps,
          before,
          after,
          PrimitiveAttributes(),
          /*allow_empty=*/true};
}

absl::Status SupportsTransposed(const Node& node) {
  ABSL_RETURN_IF_ERROR(IsPlainConvolution(node));
  return !HasKnownSizes(node) || DescribePrimitive(node) ? absl::OkStatus()
                                                         : Unsupported("oneDNN has no kernel for its geometry");
}

absl::StatusOr<Kernel> CompileTransposed(const Node& node, const CompileContext& context) {
  PrimitiveKernel kernel(node, context);
  const dnnl::deconvolution_forward::primitive_desc descriptor = DescribePrimitive(node);
  std::map<int, Argument> arguments = {
      {DNNL_ARG_SRC, PrimitiveKernel::Operand(0, descriptor.src_desc())},
      {DNNL_ARG_WEIGHTS, kernel.Packed(1, DescribeWeights(node), descriptor.weights_desc())},
      {DNNL_ARG_DST, PrimitiveKernel::Result(0, descriptor.dst_desc())}};
  if (node.operand(2)) arguments.emplace(DNNL_ARG_BIAS, PrimitiveKernel::Operand(2, Describe(node.operand(2))));
  kernel.Add(descriptor, std::move(arguments));
  return GuardingWeights(std::move(kernel).Finish(), node, context);
}

}  // namespace

absl::Status TransposeNeedsPanels(const Node& node) {
  return !HasKnownSizes(node) || IsSlow(DescribePrimitive(node)) ? absl::OkStatus()
                                                                 : Unsupported("oneDNN has a fast kernel for it");
}

KernelFamily TransposedConvolutionKernels() {
  return {{Ops<ops::ConvTranspose>(), SupportsTransposed, ChannelsLastLayouts, CompileTransposed},
          {Ops<ops::ConvTranspose>(), Always, ChannelsLastLayouts, CompileSignalConv, false, kOpId<Signal>},
          {Ops<ops::ConvTranspose>(), Always, ChannelsLastLayouts, CompileWinograd, false, kOpId<Winograd>},
          {Ops<ops::ConvTranspose>(), Always, ChannelsLastLayouts, CompilePanelTranspose, false, kOpId<Panels>}};
}

}  // namespace graphopt::onednn
