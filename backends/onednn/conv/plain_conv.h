// Convolutions as the plain sums that define them, for the places where a fast kernel would treat NaN or an infinity
// differently. A convolution multiplies its padding as zeros, and its transpose has no padding to multiply.
#pragma once

#include "backends/onednn/elementwise/epilogue.h"
#include "backends/onednn/kernels.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::onednn {

// That of a ConvTranspose, with its pads spelled out for its sizes, or for typical ones.
ops::Windowing WindowOfTranspose(const Node& node);

// The windows of a convolution over images with channels last.
class PlainWindows {
 public:
  PlainWindows(ops::Windowing window, Sizes image, Sizes result, bool is_transposed);

  int64_t taps() const { return taps_; }
  // The pixel that a tap reads for a pixel of the result, or -1 outside the image. Both count through all images.
  int64_t Source(int64_t pixel, int64_t tap) const;

 private:
  ops::Windowing window_;
  Sizes image_;
  Sizes result_;
  bool is_transposed_;
  int64_t taps_ = 1;
};

// Of a FusedConv or a ConvTranspose.
class PlainConv {
 public:
  PlainConv(const Node& node, const CompileContext& context);

  // Writes `count` channels of a pixel of the result, from `first` on. Constant weights may be unread operands.
  void Compute(const Buffers& buffers, int64_t pixel, int64_t first, int64_t count) const;

 private:
  bool is_transposed_;
  PlainWindows windows_;
  Epilogue epilogue_;
  int64_t groups_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t pixel_stride_;
  bool has_bias_;
  bool has_residual_;
  std::optional<Tensor> constant_weights_;
  int64_t output_stride_;
  int64_t input_stride_;
  int64_t tap_stride_ = 1;
};

// For a kernel that is only right while the weights are finite, because it skips the padding of a FusedConv or
// multiplies zeros between the pixels of a ConvTranspose.
Kernel GuardingWeights(Kernel fast, const Node& node, const CompileContext& context);

// For the kernel of a ConvWeightGrad: sums again the gradients of each filter for which it gave any that is not finite.
Kernel ResummingNonFinite(Kernel fast, const Node& node, const CompileContext& context);

}  // namespace graphopt::onednn
