// The gradients of products, convolutions, pooling, normalizations and resizing.
#include <algorithm>

#include "graphopt/ir/ops/einsum.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/resize.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/ir/ops/training.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/images/sliding_window.h"
#include "ir/ops/math/einsum_equation.h"
#include "ir/ops/training/adjoints.h"
#include "passes/autodiff/gradient.h"

namespace graphopt::autodiff {
namespace {

// Trades `axis` and the last of `rank` axes.
Expr SwapWithLast(Expr x, int64_t axis, int rank) {
  Sizes perm = AllAxes(rank);
  std::swap(perm[axis], perm.back());
  return axis == rank - 1 ? x : x.Apply(ops::Transpose{perm});
}

Expr Transposed(Expr x) { return SwapWithLast(x, x.rank() - 2, x.rank()); }

Partials MatMul(const Site& s) {
  Expr a = s.x, b = s.operand(1), dy = s.dy;
  const bool is_row = a.rank() == 1, is_column = b.rank() == 1;
  if (is_column) b = b.Unsqueezed({1}), dy = dy.Unsqueezed({-1});
  if (is_row) a = a.Unsqueezed({0}), dy = dy.Unsqueezed({-2});
  Expr da = dy.Apply(ops::MatMul{}, Transposed(b));
  // A matrix that serves the whole batch gets one product over all rows, rather than a sum of many.
  if (b.rank() == 2 && a.rank() > 2) dy = dy.Apply(ops::Flatten{a.rank() - 1}), a = a.Apply(ops::Flatten{a.rank() - 1});
  // Weights that are stored transposed get their gradient that way round, so that the two Transposes cancel.
  Expr db = b.value()->ProducedBy<ops::Transpose>() && b.rank() == 2
                ? Transposed(Transposed(dy).Apply(ops::MatMul{}, a))
                : Transposed(a).Apply(ops::MatMul{}, dy);
  if (is_row) da = da.Apply(ops::Squeeze{}, Sizes{-2});
  if (is_column) db = db.Apply(ops::Squeeze{}, Sizes{-1});
  return {da, db};
}

Partials Gemm(const Site& s) {
  const auto& op = s.attrs<ops::Gemm>();
  const Expr a = s.x, b = s.operand(1);
  const auto product = [&](Expr left, bool trans_left, Expr right, bool trans_right) {
    return left.Apply(ops::Gemm{op.alpha, 1, trans_left, trans_right}, right);
  };
  return {op.trans_a ? product(b, op.trans_b, s.dy, true) : product(s.dy, false, b, !op.trans_b),
          op.trans_b ? product(s.dy, true, a, op.trans_a) : product(a, !op.trans_a, s.dy, false),
          op.beta == 1 ? s.dy : s.dy * op.beta};
}

// The result trades places with the operand. A label that only the operand has was summed, so it is expanded.
Expr EinsumBy(const Site& s, const ops::Equation& equation, int index) {
  std::string text;
  ops::Labels present;
  const auto spell = [&](const ops::Labels& labels) {
    for (const int64_t label : labels) {
      text += static_cast<char>('a' + std::distance(equation.dims.begin(), equation.dims.find(label)));
    }
    present.insert(present.end(), labels.begin(), labels.end());
  };
  Values factors = {s.dy.value()};
  spell(equation.result);
  for (int i = 0; i < s.node.num_operands(); ++i) {
    if (i == index) continue;
    text += ',';
    spell(equation.operands[i]);
    factors.push_back(s.node.operand(i));
  }
  ops::Labels kept;
  Sizes summed;
  for (int axis = 0; const int64_t label : equation.operands[index]) {
    Contains(present, label) ? kept.push_back(label) : summed.push_back(axis);
    ++axis;
  }
  text += "->";
  spell(kept);
  const Expr product(s.x.builder(), s.x.builder().Add(ops::Einsum{text}, factors));
  return product.Unsqueezed(summed).Apply(ops::Expand{}, s.operand(index).Shape());
}

Partials Einsum(const Site& s) {
  std::vector<Dims> shapes;
  for (const Value* operand : s.node.operands()) shapes.push_back(operand->type().dims());
  const absl::StatusOr<ops::Equation> equation = ops::ParseEquation(s.attrs<ops::Einsum>().equation, shapes);
  if (!equation.ok()) return equation.status();
  if (equation->dims.size() > 'z' - 'a' + 1) return Unsupported("it has too many axes");
  std::vector<Expr> partials(shapes.size());
  for (int i = 0; i < s.node.num_operands(); ++i) {
    if (!s.wants[i]) continue;
    const ops::Labels& labels = equation->operands[i];
    const auto repeats = [&](int64_t label) { return std::ranges::count(labels, label) > 1; };
    if (std::ranges::any_of(labels, repeats)) return Unsupported("it takes a diagonal");
    partials[i] = EinsumBy(s, *equation, i);
  }
  return partials;
}

Partials Conv(const Site& s) {
  ops::Conv conv = s.attrs<ops::Conv>();
  const absl::StatusOr<ops::Windowing> window = ops::WithExplicitPads(conv.window, s.x.dims());
  if (!window.ok()) return window.status();
  conv.window = *window;
  const Expr dweights = s.x.Apply(ops::ConvWeightGrad{conv}, s.dy);
  const Expr dbias = s.dy.Sum(AxesBut(1, s.y.rank()), false);
  return {ops::ConvolveBack(conv, s.dy, s.operand(1), s.x), dweights, dbias};
}

// It is the adjoint of a convolution, whose image is its result.
Partials ConvTranspose(const Site& s) {
  const auto& op = s.attrs<ops::ConvTranspose>();
  if (op.window.kernel_shape.empty()) return Unsupported("the size of its kernel is symbolic");
  const int rank = op.window.rank();
  const std::optional<Sizes> spatial = ToSizes(ops::Spatial(s.x.dims()));
  if (!spatial && !op.output_shape.empty()) return Unsupported("its pads depend on a symbolic size");
  ops::Conv conv{op.window, op.group};
  conv.window.auto_pad = ops::AutoPad::kNotSet;
  conv.window.pads = op.ResolvePads(spatial.value_or(Sizes(rank, 1)));
  Expr image = s.dy;
  for (int axis = 0; axis < rank; ++axis) {
    // A negative pad stands for places that no window reaches. The convolution drops less than a stride of them itself.
    int64_t& pad_after = conv.window.pads[rank + axis];
    if (-pad_after >= op.window.strides[axis])
      image = image.Apply(ops::Slice{}, Sizes{0}, Sizes{pad_after}, Sizes{axis + 2});
    pad_after = std::max<int64_t>(pad_after, 0);
  }
  return {image.Apply(conv, s.operand(1)), image.Apply(ops::ConvWeightGrad{conv}, s.x),
          s.dy.Sum(AxesBut(1, s.y.rank()), false)};
}

Partials BatchNormalization(const Site& s) {
  Builder& b = s.x.builder();
  const Expr x = s.x.Widened();
  const Values moments = b.AddNode({ops::ChannelMoments{}, {x.value()}, 2});
  const Values operands = {s.dy.Widened().value(), x.value(), s.operand(1).CastTo(x.dtype()).value(), moments[0],
                           moments[1]};
  const ops::BatchNormalizationGrad op{s.attrs<ops::TrainingBatchNormalization>().epsilon};
  std::vector<Expr> partials;
  for (Value* result : b.AddNode({op, operands, 3})) {
    partials.push_back(Expr(b, result).CastTo(s.operand(result->index()).dtype()));
  }
  return partials;
}

// With z = x / deviation and g = dy * scale, dx = (g - z * mean(g * z)) / deviation. Centering x centers g too.
Partials NormalizeRows(const Site& s, int64_t axis, float epsilon, bool centers) {
  const Sizes axes = AxesFrom(axis, s.x.rank());
  Expr x = s.x.Widened();
  if (centers) x = x - x.Mean(axes);
  const Expr dy = s.dy.CastTo(x.dtype());
  const Expr deviation = ((x * x).Mean(axes) + epsilon).Apply(ops::Sqrt{});
  const Expr z = x / deviation;
  const Expr g = dy * s.operand(1).CastTo(x.dtype());
  const Expr along_z = z * (g * z).Mean(axes);
  const Expr dx = ((centers ? g - g.Mean(axes) : g) - along_z) / deviation;
  return {dx.CastTo(s.x.dtype()), (dy * z).CastTo(s.operand(1).dtype()), s.dy};
}

template <typename Op, bool kCenters>
Partials RowNormalization(const Site& s) {
  return NormalizeRows(s, s.attrs<Op>().axis, s.attrs<Op>().epsilon, kCenters);
}

Partials LpNormalization(const Site& s) {
  const Sizes axis = {s.IntAttribute("axis")};
  const Expr slope = s.IntAttribute("p") == 1 ? s.x.Apply(ops::Sign{}) : s.y;
  const Expr norm = (s.x * slope).Sum(axis);
  return Select(norm > 0, (s.dy - slope * (s.dy * s.y).Sum(axis)) / norm, 0);
}

// Along `axis`, a Resize is a matrix of [result places, operand places]: what it makes of the identity matrix.
Expr ResizeMatrix(const Site& s, int64_t axis, int64_t entry) {
  ops::Resize op = s.attrs<ops::Resize>();
  op.axes.clear();
  const Expr places = s.x.Places(axis);
  const Expr identity = places.Unsqueezed({0, 1, 3}).Apply(ops::Equal{}, places).CastTo(s.x.dtype());
  const Expr scales = s.operand(2);
  Expr resized;
  if (scales && Product(scales.dims()) != 0) {
    const Expr one = scales.Filled(scales.Operand(Sizes{1}), 1);
    resized = identity.Apply(op, Expr(), Concatenate({one, one, scales.Apply(ops::Gather{}, Sizes{entry}), one}));
  } else {
    resized = identity.Apply(op, Expr(), Expr(),
                             Concatenate({places.Operand(Sizes{1, 1}), s.y.Shape({axis}), places.Shape()}));
  }
  return resized.Apply(ops::Reshape{}, Concatenate({s.y.Shape({axis}), s.x.Shape({axis})}));
}

Partials Resize(const Site& s) {
  using Coordinates = ops::Resize::Coordinates;
  const auto& op = s.attrs<ops::Resize>();
  if (op.coordinate_transformation_mode == Coordinates::kTfCropAndResize ||
      op.coordinate_transformation_mode == Coordinates::kTfHalfPixelForNn ||
      (s.operand(3) && op.keep_aspect_ratio_policy != ops::Resize::AspectRatio::kStretch)) {
    return Unsupported("none is implemented for its coordinates or its aspect ratio policy");
  }
  const int rank = s.x.rank();
  const Sizes axes = op.axes.empty() ? AllAxes(rank) : op.axes;
  const Tensor* scales = s.operand(2) ? s.operand(2).value()->constant() : nullptr;
  Expr dx = s.dy;
  for (int64_t entry = 0; entry < std::ssize(axes); ++entry) {
    const int64_t axis = axes[entry];
    const bool stays = s.operand(3) ? s.x.dims()[axis] == s.y.dims()[axis] : scales && scales->DoubleAt(entry) == 1;
    if (stays) continue;
    // On its own, an axis that keeps its size would not be resampled.
    if (scales && s.x.dims()[axis] == s.y.dims()[axis] && s.x.dims()[axis] != 1 && s.x.dims() != s.y.dims()) {
      return Unsupported("a scale other than 1 leaves axis ", axis, " its size");
    }
    dx = SwapWithLast(SwapWithLast(dx, axis, rank).Apply(ops::MatMul{}, ResizeMatrix(s, axis, entry)), axis, rank);
  }
  return dx;
}

}  // namespace

Gradients LayerGradients() {
  return {
      {kOf<ops::MatMul>, MatMul},
      {kOf<ops::Gemm>, Gemm},
      {kOf<ops::Einsum>, Einsum},
      {kOf<ops::Conv>, Conv},
      {kOf<ops::ConvTranspose>, ConvTranspose},
      {kOf<ops::MaxPool>,
       [](const Site& s) -> Partials { return s.dy.Apply(ops::MaxPoolGrad{s.attrs<ops::MaxPool>()}, s.x); }},
      {kOf<ops::AveragePool>,
       [](const Site& s) -> Partials { return s.dy.Apply(ops::AveragePoolGrad{s.attrs<ops::AveragePool>()}, s.x); }},
      {kOf<ops::TrainingBatchNormalization>, BatchNormalization, 3},
      {kOf<ops::LayerNormalization>, RowNormalization<ops::LayerNormalization, true>},
      {kOf<ops::RMSNormalization>, RowNormalization<ops::RMSNormalization, false>},
      {Named("LpNormalization"), LpNormalization},
      {kOf<ops::Resize>, Resize, 1},
  };
}

}  // namespace graphopt::autodiff
