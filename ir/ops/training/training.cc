#include "graphopt/ir/ops/training.h"

#include <algorithm>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/reals.h"
#include "ir/ops/images/sliding_window.h"
#include "ir/ops/training/adjoints.h"

namespace graphopt::ops {
namespace {

// These ops have no Normalize, so a window that was read from a file may still lack its defaults.
Windowing Completed(Windowing window, int image_rank) {
  window.FillDefaults(image_rank - 2);
  return window;
}

absl::Status InferPoolGrad(InferContext& c, const Windowing& window, bool ceil_mode, SamePads same) {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 1));
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 1, "image", 3));
  const Dims& image = c.dims(1);
  // Its own sizes are the image's, which no dispute touches.
  InferContext of_pool = c;
  ABSL_ASSIGN_OR_RETURN(const Dims pooled, PooledDims(of_pool, 1, Completed(window, c.rank(1)), ceil_mode, same));
  ABSL_RETURN_IF_ERROR(CheckDims(c, 0, "gradient", pooled));
  return c.Yield(c.dtype(1), image);
}

// Trades the first two axes.
Expr Swapped(Expr x, int rank) {
  Sizes perm = AllAxes(rank);
  std::swap(perm[0], perm[1]);
  return x.Apply(Transpose{perm});
}

// [images, groups * channels, ...] becomes [channels, groups * images, ...].
Expr SwappedWithinGroups(Expr x, int64_t groups) {
  if (groups == 1) return Swapped(x, x.rank());
  const Expr spatial = x.Shape(AxesFrom(2, x.rank()));
  Sizes perm = AllAxes(x.rank() + 1);
  std::swap(perm[0], perm[2]);
  const Expr images = x.Shape({0}), count = x.Operand(Sizes{groups}), channels = x.Shape({1}) / count;
  const Expr apart = x.Apply(Reshape{.allowzero = true}, Concatenate({images, count, channels, spatial}));
  return apart.Apply(Transpose{perm})
      .Apply(Reshape{.allowzero = true}, Concatenate({channels, count * images, spatial}));
}

// How many taps of each window count toward its average, shaped to broadcast against the pooled image.
Expr CountTaps(const AveragePool& pool, Expr pooled, Expr image) {
  const Windowing& window = pool.window;
  Expr count;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t before = window.pads[axis], after = window.pads[window.rank() + axis];
    Sizes offsets;
    for (int64_t tap = 0; tap < window.kernel_shape[axis]; ++tap)
      offsets.push_back(tap * window.dilations[axis] - before);
    const Expr starts = pooled.Places(axis + 2) * static_cast<double>(window.strides[axis]);
    const Expr taps = starts.Unsqueezed({1}) + starts.Operand(offsets);
    const Expr size = image.Shape({axis + 2});
    const Expr counts = pool.count_include_pad ? taps < size + static_cast<double>(after) : (taps > -1) & (taps < size);
    const Expr along = counts.CastTo(image.dtype()).Sum({1}, false).Along(axis + 2, image.rank());
    count = count ? count * along : along;
  }
  return count.Apply(Max{}, 1);
}

// A vector is a batch with one channel.
Dim ChannelsOf(const Type& x) { return x.rank() > 1 ? x.dim(1) : 1; }

}  // namespace

absl::Status ConvWeightGrad::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 1));
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 0, "image", 3));
  ABSL_RETURN_IF_ERROR(CheckRank(c, 1, "gradient", c.rank(0)));
  if (conv.group < 1) return Invalid("there cannot be ", conv.group, " groups");
  Dims weights = ToDims(conv.window.kernel_shape);
  weights.insert(weights.begin(), {c.dims(1)[1], Dim::FloorDiv(c.dims(0)[1], conv.group)});
  ABSL_ASSIGN_OR_RETURN(const Dims convolved,
                        ConvolvedDims(Completed(conv.window, c.rank(0)), conv.group, c.dims(0), weights));
  ABSL_RETURN_IF_ERROR(CheckDims(c, 1, "gradient", convolved));
  return c.YieldAll({{c.dtype(0), weights}, {c.dtype(0), Dims{weights[0]}}});
}

// With batch and channels traded, the gradient is a kernel that slides over the image: strides and dilations trade too.
absl::StatusOr<Values> ConvWeightGrad::Decompose(const Node& node, Builder& b) const {
  ABSL_RETURN_IF_ERROR(CheckRanked(node));
  const Expr image(b, node.operand(0)), gradient(b, node.operand(1));
  const int rank = image.rank();
  ABSL_ASSIGN_OR_RETURN(Windowing window, WithExplicitPads(Completed(conv.window, rank), image.dims()));
  std::swap(window.strides, window.dilations);
  const Sizes kernel = std::exchange(window.kernel_shape, {});
  const Expr swapped_image = SwappedWithinGroups(image, conv.group);
  Expr taps = swapped_image.Apply(Conv{window, conv.group}, Swapped(gradient, rank));
  ABSL_RETURN_IF_ERROR(b.status());
  // What the strides left over at the end of the image gives taps that the kernel does not have.
  if (Spatial(taps.dims()) != ToDims(kernel))
    taps = taps.Apply(Slice{}, Sizes(kernel.size(), 0), kernel, AxesFrom(2, rank));
  Values results = {Swapped(taps, rank).value()};
  if (node.num_results() > 1) results.push_back(gradient.Sum(AxesBut(1, rank), false).value());
  return results;
}

absl::Status MaxPoolGrad::Infer(InferContext& c) const {
  return InferPoolGrad(c, pool.window, pool.ceil_mode, SamePads::kIgnoreGaps);
}

absl::StatusOr<Values> MaxPoolGrad::Decompose(const Node& node, Builder& b) const {
  ABSL_RETURN_IF_ERROR(CheckRanked(node));
  const Expr gradient(b, node.operand(0)), image(b, node.operand(1));
  const Expr positions(b, b.AddNode({MaxPool{pool.window, pool.ceil_mode}, {image.value()}, 2})[1]);
  const Expr zeros = image.Filled(image.Shape(), 0).Flattened();
  const Expr sums =
      zeros.Apply(ScatterElements{0, ScatterReduction::kAdd}, positions.Flattened(), gradient.Flattened());
  return Values{sums.ReshapedLike(image).value()};
}

absl::Status AveragePoolGrad::Infer(InferContext& c) const {
  return InferPoolGrad(c, pool.window, pool.ceil_mode, SamePads::kCoverGaps);
}

// A sum over windows is a depthwise convolution by ones.
absl::StatusOr<Values> AveragePoolGrad::Decompose(const Node& node, Builder& b) const {
  ABSL_RETURN_IF_ERROR(CheckRanked(node));
  const Expr gradient(b, node.operand(0)), image(b, node.operand(1));
  if (!image.dims()[1].is_static()) return Unsupported("the number of its channels is symbolic");
  const int64_t channels = image.dims()[1].value();
  AveragePool padded = pool;
  ABSL_ASSIGN_OR_RETURN(padded.window, WithExplicitPads(Completed(pool.window, image.rank()), image.dims()));
  const Windowing& window = padded.window;
  if (const std::optional<Sizes> spatial = ToSizes(Spatial(image.dims()));
      spatial &&
      std::ranges::min(Permute(PoolPads(Completed(pool.window, image.rank()), *spatial, SamePads::kCoverGaps),
                               AllAxes(window.rank()))) < 0) {
    return Unsupported("its first window starts within the image");
  }
  bool is_uniform = !pool.ceil_mode && (pool.count_include_pad || window.pads == Sizes(window.pads.size(), 0));
  for (int axis = 0; axis < window.rank() && !pool.counts_overhang(); ++axis) {
    // With a stride, a window that is longer than the padded image may still have a place.
    const Dim padded_size = Dim::Max(image.dims()[axis + 2], 1) + window.pads[axis] + window.pads[axis + window.rank()];
    is_uniform &= window.strides[axis] == 1 || padded_size.AtLeast(window.extent(axis)) == Answer::kYes;
  }
  const Expr shares = is_uniform ? gradient / static_cast<double>(CountBetween(window.kernel_shape, 0))
                                 : gradient / CountTaps(padded, gradient, image);
  ABSL_RETURN_IF_ERROR(b.status());
  Sizes sizes = window.kernel_shape;
  sizes.insert(sizes.begin(), {channels, 1});
  const Expr ones(b, b.Constant(Tensor::Splat(Tensor::Scalar(image.dtype(), 1), sizes)));
  return Values{ConvolveBack({window, channels}, shares, ones, image).value()};
}

absl::Status ChannelMoments::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 0));
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 0, "input", 1));
  const Type moment{c.dtype(0), Dims{ChannelsOf(c.type(0))}};
  return c.YieldAll({moment, moment});
}

absl::StatusOr<Values> ChannelMoments::Decompose(const Node& node, Builder& b) const {
  ABSL_RETURN_IF_ERROR(CheckRanked(node));
  const Expr given(b, node.operand(0));
  const Expr x = given.Widened();
  const Sizes axes = AxesBut(1, x.rank());
  const Expr mean = x.Mean(axes, x.rank() == 1);
  const Expr centered = x - mean.Along(1, x.rank());
  const Expr variance = (centered * centered).Mean(axes, x.rank() == 1);
  return Values{mean.CastTo(given.dtype()).value(), variance.CastTo(given.dtype()).value()};
}

absl::StatusOr<Values> TrainingBatchNormalization::Decompose(const Node& node, Builder& b) const {
  ABSL_RETURN_IF_ERROR(CheckRanked(node));
  const Expr x(b, node.operand(0));
  const Expr wide = x.Widened();
  const Values moments = b.AddNode({ChannelMoments{}, {wide.value()}, 2});
  const Expr y = wide.Apply(BatchNormalization{epsilon}, Expr(b, node.operand(1)).CastTo(wide.dtype()),
                            Expr(b, node.operand(2)).CastTo(wide.dtype()), Expr(b, moments[0]), Expr(b, moments[1]));
  Values results = {y.CastTo(x.dtype()).value()};
  for (int i = 0; i + 1 < node.num_results(); ++i) {
    const Expr running(b, node.operand(3 + i));
    const Expr kept = running * momentum;
    results.push_back((kept + (Expr(b, moments[i]) * (1.0 - momentum)).CastTo(running.dtype())).value());
  }
  return results;
}

absl::Status BatchNormalizationGrad::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 4));
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 1, "input", 1));
  ABSL_RETURN_IF_ERROR(CheckDims(c, 0, "gradient", c.dims(1)));
  for (int operand = 2; const std::string_view role : {"scale", "mean", "variance"}) {
    ABSL_RETURN_IF_ERROR(CheckDims(c, operand++, role, {ChannelsOf(c.type(1))}));
  }
  return c.YieldAll({{c.dtype(1), c.dims(1)}, {c.dtype(2), c.dims(2)}, {c.dtype(2), c.dims(2)}});
}

// With z = (x - mean) / deviation, dx = scale / deviation * (dy - mean(dy) - z * mean(dy * z)).
absl::StatusOr<Values> BatchNormalizationGrad::Decompose(const Node& node, Builder& b) const {
  ABSL_RETURN_IF_ERROR(CheckRanked(node));
  const auto operand = [&](int index) { return Expr(b, node.operand(index)).Widened(); };
  const Expr dy = operand(0), x = operand(1);
  const int rank = x.rank();
  const Sizes axes = AxesBut(1, rank);
  const Expr deviation = (operand(4) + epsilon).Apply(Sqrt{});
  const Expr centered = x - operand(3).Along(1, rank);
  const Expr z = centered / deviation.Along(1, rank);
  const Expr dbias = dy.Sum(axes, rank == 1);
  const Expr dscale = (dy * z).Sum(axes, rank == 1);
  const Expr count = x.Count(axes);
  const Expr shifted = dy - (dbias / count).Along(1, rank);
  const Expr projected = shifted - z * (dscale / count).Along(1, rank);
  const Expr dx = projected * (operand(2) / deviation).Along(1, rank);
  Values results;
  for (const Expr& result : {dx, dscale, dbias})
    results.push_back(result.CastTo(node.operand(0)->type().dtype).value());
  return results;
}

absl::Status KeyedDropout::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 0));
  if (c.dims(1) != Dims{2}) ABSL_RETURN_IF_ERROR(CheckOneElement(c, 1, "key"));
  if (c.dtype(1) != DType::kInt64) return Invalid("the key must be int64, not ", Name(c.dtype(1)));
  if (!(ratio >= 0 && ratio < 1)) return Invalid("the ratio must be in [0, 1), not ", ratio);
  return c.Yield(c.dtype(0), c.dims(0));
}

absl::Status KeyedDropout::Evaluate(EvalContext& c) const {
  const auto [first, second] = Seeds(c.tensor(1).IntAt(0));
  std::vector<double> values = c.tensor(0).ToDoubles();
  auto position = static_cast<uint32_t>(c.tensor(1).num_elements() > 1 ? c.tensor(1).IntAt(1) : 0);
  for (double& value : values) {
    value = Mix(Mix(position++ ^ first) + second) < threshold() ? 0 : value * scale();
  }
  return c.YieldDoubles(values);
}

void RegisterTrainingOps(OpRegistry& registry) {
  registry
      .Register<AveragePoolGrad, BatchNormalizationGrad, ChannelMoments, ConvWeightGrad, KeyedDropout, MaxPoolGrad>();
}

}  // namespace graphopt::ops
