// BatchNormalization by the batch's own statistics, in one pass over a channels-last tensor, and its gradient in two.
#include <algorithm>
#include <cmath>

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/rows.h"
#include "backends/onednn/simd/training/batch_norm.h"
#include "backends/onednn/training/dropout.h"
#include "backends/onednn/training/training_ops.h"
#include "graphopt/ir/ops/normalization.h"

namespace graphopt::onednn {
namespace {

// Where an op has each of its operands.
struct Roles {
  int x;
  int scale;
  int bias;
  int mean;
  int variance;
  int key;
};
constexpr Roles kForward{0, 1, 2, 3, 4, RectifiedBatchNorm::kKey};
constexpr Roles kBackward{1, 2, RectifiedBatchNormGrad::kBias, 3, 4, RectifiedBatchNormGrad::kKey};

RectifiedBatchNorm AttributesOf(const Node& node) {
  if (const auto* op = node.As<ops::BatchNormalization>()) return {op->epsilon};
  if (const auto* op = node.As<ops::BatchNormalizationGrad>()) return {op->epsilon};
  if (const auto* op = node.As<RectifiedBatchNormGrad>()) return op->forward;
  return *node.As<RectifiedBatchNorm>();
}

class Normalizer {
 public:
  Normalizer(const Node& node, const Roles& roles, const CompileContext& context)
      : op_(AttributesOf(node)),
        roles_(roles),
        rectifies_(node.Is<RectifiedBatchNorm, RectifiedBatchNormGrad>()),
        key_size_(node.operand(roles.key) ? CountOf(node.operand(roles.key)) : 0),
        results_(node.num_results()),
        channels_(SizesOf(node.result())[1]),
        pixels_(CountOf(node.result()) / channels_),
        plane_(pixels_ / SizesOf(node.result())[0]),
        threads_(ThreadsFor(2 * CountOf(node.result()) * int64_t{sizeof(float)}, context.threads)) {}

  // The factors come first, and the gradient has two sums for each channel: in all, then for each piece.
  int64_t ScratchBytes(bool of_gradient) const {
    return (of_gradient ? 3 + 2 * pieces_ : 1) * channels_ * int64_t{sizeof(float)};
  }

  void Forward(const Buffers& buffers) const {
    const BatchNorm norm = Prepare(buffers);
    ParallelFor(threads_, pixels_,
                [&](int64_t begin, int64_t end, int) { NormalizePixels(norm, begin, end, buffers.result()); });
  }

  void Backward(const Buffers& buffers) const {
    const BatchNorm norm = Prepare(buffers);
    const float* dy = buffers.operand(0);
    float* offsets = static_cast<float*>(buffers.scratch) + channels_;
    float* slopes = offsets + channels_;
    float* sums = slopes + channels_;
    ParallelFor(threads_, pieces_, [&](int64_t begin, int64_t end, int) {
      for (int64_t piece = begin; piece < end; ++piece) {
        SumNormGradients(norm, dy, pixels_ * piece / pieces_, pixels_ * (piece + 1) / pieces_,
                         sums + piece * 2 * channels_);
      }
    });
    FoldColumns(Fold::kSum, sums, pieces_, 2 * channels_, 2 * channels_, 1, offsets);
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const float inverse = InverseDeviation(buffers, channel);
      if (results_ > 1) buffers.result(1)[channel] = slopes[channel] * inverse;
      if (results_ > 2) buffers.result(2)[channel] = offsets[channel];
      offsets[channel] /= static_cast<float>(pixels_);
      slopes[channel] *= inverse * inverse / static_cast<float>(pixels_);
    }
    ParallelFor(threads_, pixels_, [&](int64_t begin, int64_t end, int) {
      FinishNormGradients(norm, dy, begin, end, offsets, slopes, buffers.result());
    });
  }

 private:
  float InverseDeviation(const Buffers& buffers, int64_t channel) const {
    return 1 / std::sqrt(buffers.operand(roles_.variance)[channel] + op_.epsilon);
  }

  BatchNorm Prepare(const Buffers& buffers) const {
    auto* factors = static_cast<float*>(buffers.scratch);
    for (int64_t channel = 0; channel < channels_; ++channel)
      factors[channel] = buffers.operand(roles_.scale)[channel] * InverseDeviation(buffers, channel);
    BatchNorm norm{buffers.operand(roles_.x), channels_, plane_, buffers.operand(roles_.mean), factors};
    if (rectifies_ || roles_.bias == kForward.bias) norm.biases = buffers.operand(roles_.bias);
    norm.rectifies = rectifies_;
    if (key_size_ > 0) norm.dropout = DrawOf(op_.dropout, {buffers.operand<int64_t>(roles_.key), key_size_});
    return norm;
  }

  RectifiedBatchNorm op_;
  Roles roles_;
  bool rectifies_;
  // 0 without a dropout.
  size_t key_size_;
  int results_;
  int64_t channels_;
  int64_t pixels_;
  int64_t plane_;
  int threads_;
  // Short sums are accurate, and their number does not depend on the threads, so the result does not either.
  int64_t pieces_ = CeilDiv(pixels_, std::clamp<int64_t>(pixels_ / 16, 8, 256));
};

absl::Status SupportsBatchNorm(const Node& node) {
  // Constant statistics fold into a factor and an offset, which join the elementwise ops around them.
  if (node.Is<ops::BatchNormalization>() && node.operand(kForward.mean)->constant())
    return Unsupported("its statistics are constant");
  if (node.result()->type().rank() < 2) return Unsupported("it has no axis of channels");
  const auto is_float = [](const Value* operand) { return operand->type().dtype == DType::kFloat32; };
  return std::ranges::all_of(node.operands().first(5), is_float) ? absl::OkStatus()
                                                                 : Unsupported("it is not all float32");
}

NodeLayouts GradientLayouts(const Node& node) {
  NodeLayouts layouts = ChannelsLastLayouts(node);
  layouts.operands.push_back(layouts.results[0]);
  return layouts;
}

absl::StatusOr<Kernel> CompileForward(const Node& node, const CompileContext& context) {
  const Normalizer normalizer(node, kForward, context);
  const auto run = [=](const Buffers& buffers) {
    normalizer.Forward(buffers);
    return absl::OkStatus();
  };
  return Kernel{"batch-norm", run, normalizer.ScratchBytes(false), {0}};
}

absl::StatusOr<Kernel> CompileGradient(const Node& node, const CompileContext& context) {
  const Normalizer normalizer(node, kBackward, context);
  const auto run = [=](const Buffers& buffers) {
    normalizer.Backward(buffers);
    return absl::OkStatus();
  };
  return Kernel{"batch-norm-grad", run, normalizer.ScratchBytes(true), {0, 1}};
}

}  // namespace

KernelFamily BatchNormalizationKernels() {
  return {{Ops<ops::BatchNormalization, RectifiedBatchNorm>(), SupportsBatchNorm, ChannelsLastLayouts, CompileForward},
          {Ops<ops::BatchNormalizationGrad, RectifiedBatchNormGrad>(), SupportsBatchNorm, GradientLayouts,
           CompileGradient}};
}

}  // namespace graphopt::onednn
