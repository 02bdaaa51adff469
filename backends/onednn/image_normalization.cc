// GroupNormalization, InstanceNormalization and LRN.
#include <algorithm>
#include <cmath>

#include "backends/onednn/parallel.h"
#include "backends/onednn/primitives.h"
#include "backends/onednn/simd/moments.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/ir/ops/normalization.h"

namespace graphopt::onednn {
namespace {

// The moments of a piece take two passes, so it is to stay in the first-level cache.
constexpr int64_t kPieceFloats = 8192;

// The tensor is a list of planes, which are images if channels are last and else single channels of them. The moments
// of their pieces are merged in doubles, so a mean that is far larger than the deviation costs no accuracy.
class GroupNormalizer {
 public:
  GroupNormalizer(const Node& node, const Target& target)
      : images_(SizesOf(node.result())[0]),
        channels_(SizesOf(node.result())[1]),
        pixels_(CountOf(node.result()) / images_ / channels_),
        width_(node.result()->layout().empty() && pixels_ > 1 ? 1 : channels_),
        threads_(ThreadsFor(3 * CountOf(node.result()) * int64_t{sizeof(float)}, target.threads)) {
    const auto* grouped = node.As<ops::GroupNormalization>();
    group_channels_ = grouped ? channels_ / grouped->num_groups : 1;
    epsilon_ = grouped ? grouped->epsilon : node.As<ops::InstanceNormalization>()->epsilon;
  }

  int64_t scratch_bytes() const { return 2 * (pieces_ + 1) * all_channels_ * int64_t{sizeof(float)}; }

  absl::Status operator()(const Buffers& buffers) const {
    // Means and sums of squares for each piece of each channel; then the means and factors to normalize by.
    auto* means = static_cast<float*>(buffers.scratch);
    float* squares = means + (pieces_ + 1) * all_channels_;
    ForEachPiece([&](int64_t offset, int64_t pixels, int64_t piece, int64_t channel) {
      const float* x = buffers.operand(0) + offset;
      const int64_t at = piece * all_channels_ + channel;
      const float share = 1 / static_cast<float>(pixels);
      width_ == 1 ? FoldRows(Fold::kSum, x, 1, pixels, share, means + at)
                  : FoldColumns(Fold::kSum, x, pixels, width_, width_, share, means + at);
      SumSquaredDeviations(x, pixels, width_, means + at, squares + at);
    });
    for (int64_t first = 0; first < all_channels_; first += group_channels_)
      MergeGroup(first, buffers.operand(1) + first % channels_, means, squares);
    ForEachPiece([&](int64_t offset, int64_t pixels, int64_t /*piece*/, int64_t channel) {
      const int64_t at = pieces_ * all_channels_ + channel;
      Standardize(buffers.operand(0) + offset, pixels, width_, means + at, squares + at,
                  buffers.operand(2) + channel % channels_, buffers.result() + offset);
    });
    return absl::OkStatus();
  }

 private:
  int64_t PixelsOf(int64_t piece) const { return std::min(piece_pixels_, pixels_ - piece * piece_pixels_); }

  // Calls visit(offset, pixels, piece of its plane, first channel), with channels counted through all images.
  template <typename Visit>
  void ForEachPiece(const Visit& visit) const {
    ParallelFor(threads_, all_channels_ / width_ * pieces_, [&](int64_t begin, int64_t end, int) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t plane = task / pieces_, piece = task % pieces_;
        visit((plane * pixels_ + piece * piece_pixels_) * width_, PixelsOf(piece), piece, plane * width_);
      }
    });
  }

  void MergeGroup(int64_t first, const float* scales, float* means, float* squares) const {
    const auto average = [&](const auto& term) {
      double sum = 0;
      for (int64_t piece = 0; piece < pieces_; ++piece) {
        const auto pixels = static_cast<double>(PixelsOf(piece));
        for (int64_t i = 0; i < group_channels_; ++i) sum += term(piece * all_channels_ + first + i, pixels);
      }
      return sum / static_cast<double>(group_channels_ * pixels_);
    };
    const double mean = average([&](int64_t at, double pixels) { return means[at] * pixels; });
    const double variance = average(
        [&](int64_t at, double pixels) { return squares[at] + (means[at] - mean) * (means[at] - mean) * pixels; });
    for (int64_t i = 0; i < group_channels_; ++i) {
      means[pieces_ * all_channels_ + first + i] = static_cast<float>(mean);
      squares[pieces_ * all_channels_ + first + i] = static_cast<float>(scales[i] / std::sqrt(variance + epsilon_));
    }
  }

  int64_t images_;
  int64_t channels_;
  int64_t pixels_;
  // The channels in a plane.
  int64_t width_;
  int threads_;
  int64_t all_channels_ = images_ * channels_;
  int64_t piece_pixels_ = std::max<int64_t>(kPieceFloats / width_, 32);
  int64_t pieces_ = CeilDiv(pixels_, piece_pixels_);
  int64_t group_channels_;
  float epsilon_;
};

absl::Status SupportsGroups(const Node& node) {
  const auto is_float = [](const Value* operand) { return operand->type().dtype == DType::kFloat32; };
  return std::ranges::all_of(node.operands(), is_float) ? absl::OkStatus() : Unsupported("it is not all float32");
}

NodeLayouts GroupLayouts(const Node& node) {
  return node.operand(0)->layout().empty() ? NodeLayouts{} : ChannelsLastLayouts(node);
}

absl::StatusOr<Kernel> CompileGroups(const Node& node, const Target& target) {
  const GroupNormalizer normalizer(node, target);
  return Kernel{"normalize groups", normalizer, normalizer.scratch_bytes(), {0}};
}

absl::Status SupportsLrn(const Node& node) {
  if (node.As<ops::LRN>()->size % 2 == 0) return Unsupported("oneDNN places a window of even size differently");
  if (node.result()->type().rank() != 4) return Unsupported("it has not two spatial axes");
  return NeedsFloat(node);
}

absl::StatusOr<Kernel> CompileLrn(const Node& node, const Target& target) {
  PrimitiveKernel kernel(node, target);
  const ops::LRN& op = *node.As<ops::LRN>();
  const dnnl::memory::desc image = Describe(node.operand(0));
  kernel.Add(dnnl::lrn_forward::primitive_desc(Engine(), dnnl::prop_kind::forward_inference,
                                               dnnl::algorithm::lrn_across_channels, image, image, op.size, op.alpha,
                                               op.beta, op.bias, PrimitiveAttributes()),
             {{DNNL_ARG_SRC, PrimitiveKernel::Operand(0, image)}, {DNNL_ARG_DST, PrimitiveKernel::Result(0, image)}});
  return std::move(kernel).Finish();
}

}  // namespace

Lowerings ImageNormalizationLowerings() {
  return {{Ops<ops::GroupNormalization, ops::InstanceNormalization>(), SupportsGroups, GroupLayouts, CompileGroups},
          {Ops<ops::LRN>(), SupportsLrn, ChannelsLastLayouts, CompileLrn}};
}

}  // namespace graphopt::onednn
