// GroupNormalization, InstanceNormalization, ChannelMoments and LRN.
#include <algorithm>
#include <cmath>

#include "backends/onednn/parallel.h"
#include "backends/onednn/primitives/primitives.h"
#include "backends/onednn/simd/moments.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/training.h"

namespace graphopt::onednn {
namespace {

// The moments of a piece take two passes, so it is to stay in the first-level cache.
constexpr int64_t kPieceFloats = 8192;

// The tensor is a list of planes, which are images if channels are last and else single channels of them. The moments
// of their pieces are merged in doubles, so a mean that is far larger than the deviation costs no accuracy.
class Planes {
 public:
  // With `images` of 1, the whole batch is one image.
  Planes(const Value* x, int64_t images, const CompileContext& context)
      : channels_(SizesOf(x)[1]),
        all_channels_(images * channels_),
        pixels_(CountOf(x) / all_channels_),
        width_(x->layout().empty() && x->type().rank() > 2 && pixels_ > 1 ? 1 : channels_),
        threads_(ThreadsFor(3 * CountOf(x) * int64_t{sizeof(float)}, context.threads)) {}

  int64_t channels() const { return channels_; }
  int64_t all_channels() const { return all_channels_; }
  int64_t width() const { return width_; }
  // A mean and a sum of squares for each piece of each channel.
  int64_t scratch_floats() const { return 2 * pieces_ * all_channels_; }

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

  // Calls visit(first channel, mean, variance) for each group of adjacent channels.
  template <typename Visit>
  void Measure(const float* x, int64_t group_channels, float* scratch, const Visit& visit) const {
    float* means = scratch;
    float* squares = means + pieces_ * all_channels_;
    ForEachPiece([&](int64_t offset, int64_t pixels, int64_t piece, int64_t channel) {
      const int64_t at = piece * all_channels_ + channel;
      const float share = 1 / static_cast<float>(pixels);
      width_ == 1 ? FoldRows(Fold::kSum, x + offset, 1, pixels, share, means + at)
                  : FoldColumns(Fold::kSum, x + offset, pixels, width_, width_, share, means + at);
      SumSquaredDeviations(x + offset, pixels, width_, means + at, squares + at);
    });
    for (int64_t first = 0; first < all_channels_; first += group_channels) {
      const auto average = [&](const auto& term) {
        double sum = 0;
        for (int64_t piece = 0; piece < pieces_; ++piece) {
          const auto pixels = static_cast<double>(PixelsOf(piece));
          for (int64_t i = 0; i < group_channels; ++i) sum += term(piece * all_channels_ + first + i, pixels);
        }
        return sum / static_cast<double>(group_channels * pixels_);
      };
      const double mean = average([&](int64_t at, double pixels) { return means[at] * pixels; });
      visit(first, mean, average([&](int64_t at, double pixels) {
              return squares[at] + (means[at] - mean) * (means[at] - mean) * pixels;
            }));
    }
  }

 private:
  int64_t PixelsOf(int64_t piece) const { return std::min(piece_pixels_, pixels_ - piece * piece_pixels_); }

  int64_t channels_;
  int64_t all_channels_;
  int64_t pixels_;
  // The channels in a plane.
  int64_t width_;
  int threads_;
  int64_t piece_pixels_ = std::max<int64_t>(kPieceFloats / width_, 32);
  int64_t pieces_ = CeilDiv(pixels_, piece_pixels_);
};

absl::Status SupportsGroups(const Node& node) {
  const auto is_float = [](const Value* operand) { return operand->type().dtype == DType::kFloat32; };
  return std::ranges::all_of(node.operands(), is_float) ? absl::OkStatus() : Unsupported("it is not all float32");
}

NodeLayouts GroupLayouts(const Node& node) {
  return node.operand(0)->layout().empty() ? NodeLayouts{} : ChannelsLastLayouts(node);
}

absl::StatusOr<Kernel> CompileGroups(const Node& node, const CompileContext& context) {
  const Planes planes(node.operand(0), SizesOf(node.result())[0], context);
  const auto* grouped = node.As<ops::GroupNormalization>();
  const int64_t group_channels = grouped ? planes.channels() / grouped->num_groups : 1;
  const float epsilon = grouped ? grouped->epsilon : node.As<ops::InstanceNormalization>()->epsilon;
  const auto run = [=](const Buffers& buffers) {
    auto* scratch = static_cast<float*>(buffers.scratch);
    float* means = scratch + planes.scratch_floats();
    float* factors = means + planes.all_channels();
    planes.Measure(buffers.operand(0), group_channels, scratch, [&](int64_t first, double mean, double variance) {
      const float* scales = buffers.operand(1) + first % planes.channels();
      for (int64_t i = 0; i < group_channels; ++i) {
        means[first + i] = static_cast<float>(mean);
        factors[first + i] = static_cast<float>(scales[i] / std::sqrt(variance + epsilon));
      }
    });
    planes.ForEachPiece([&](int64_t offset, int64_t pixels, int64_t /*piece*/, int64_t channel) {
      Standardize(buffers.operand(0) + offset, pixels, planes.width(), means + channel, factors + channel,
                  buffers.operand(2) + channel % planes.channels(), buffers.result() + offset);
    });
    return absl::OkStatus();
  };
  const int64_t scratch_floats = planes.scratch_floats() + 2 * planes.all_channels();
  return Kernel{"normalize groups", run, scratch_floats * int64_t{sizeof(float)}, {0}};
}

absl::Status SupportsMoments(const Node& node) {
  return node.operand(0)->type().rank() < 2 ? Unsupported("it has no axis of channels") : NeedsFloat(node);
}

NodeLayouts MomentsLayouts(const Node& node) { return {ChannelsLastLayouts(node).operands}; }

absl::StatusOr<Kernel> CompileMoments(const Node& node, const CompileContext& context) {
  const Planes planes(node.operand(0), 1, context);
  const bool gives_variance = node.num_results() > 1;
  const auto run = [=](const Buffers& buffers) {
    planes.Measure(buffers.operand(0), 1, static_cast<float*>(buffers.scratch),
                   [&](int64_t channel, double mean, double variance) {
                     buffers.result(0)[channel] = static_cast<float>(mean);
                     if (gives_variance) buffers.result(1)[channel] = static_cast<float>(variance);
                   });
    return absl::OkStatus();
  };
  return Kernel{"moments", run, planes.scratch_floats() * int64_t{sizeof(float)}};
}

absl::Status SupportsLrn(const Node& node) {
  if (node.As<ops::LRN>()->size % 2 == 0) return Unsupported("oneDNN places a window of even size differently");
  if (node.result()->type().rank() != 4) return Unsupported("it has not two spatial axes");
  return NeedsFloat(node);
}

absl::StatusOr<Kernel> CompileLrn(const Node& node, const CompileContext& context) {
  PrimitiveKernel kernel(node, context);
  const ops::LRN& op = *node.As<ops::LRN>();
  const dnnl::memory::desc image = Describe(node.operand(0));
  kernel.Add(dnnl::lrn_forward::primitive_desc(Engine(), dnnl::prop_kind::forward_inference,
                                               dnnl::algorithm::lrn_across_channels, image, image, op.size, op.alpha,
                                               op.beta, op.bias, PrimitiveAttributes()),
             {{DNNL_ARG_SRC, PrimitiveKernel::Operand(0, image)}, {DNNL_ARG_DST, PrimitiveKernel::Result(0, image)}});
  return std::move(kernel).Finish();
}

}  // namespace

KernelFamily ImageNormalizationKernels() {
  return {{Ops<ops::GroupNormalization, ops::InstanceNormalization>(), SupportsGroups, GroupLayouts, CompileGroups},
          {Ops<ops::ChannelMoments>(), SupportsMoments, MomentsLayouts, CompileMoments},
          {Ops<ops::LRN>(), SupportsLrn, ChannelsLastLayouts, CompileLrn}};
}

}  // namespace graphopt::onednn
