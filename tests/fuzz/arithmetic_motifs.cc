// Motifs that compute: elementwise ops, products, convolutions and normalizations.
#include <algorithm>
#include <cmath>

#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/pooling.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/resize.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "tests/fuzz/site.h"

namespace graphopt::fuzz {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace)

bool HoldsFloats(const Value* x) { return IsFloat(x->type().dtype); }

// The size of an axis if it is static and not empty, else 0.
int64_t FixedSize(const Value* x, int64_t axis) {
  const Type& type = x->type();
  return type.is_ranked() && axis < type.rank() && axis >= -type.rank() && type.dim(axis).is_static()
             ? type.dim(axis).value()
             : 0;
}

Value* Positive(Site& s, const Value* x, const Sizes& sizes) {
  return s.b.Constant(s.dice.Uniform(x->type().dtype, sizes, HoldsFloats(x) ? 0.5 : 1, 4));
}

Value* Activation(Site& s, Value* x) {
  if (x->type().dtype == DType::kBool) return s.b.Add(Not{}, x);
  if (!HoldsFloats(x)) return s.b.Add(s.dice.OneOf<Operator>({Relu{}, Neg{}, Abs{}, Sign{}, Identity{}}), x);
  return s.b.Add(s.dice.OneOf<Operator>({Relu{}, Relu{}, Neg{}, Neg{}, Abs{}, Sign{}, Floor{}, Sigmoid{}, Tanh{}, Erf{},
                                         Softplus{}, HardSwish{}, LeakyRelu{0.2F}, HardSigmoid{}, Gelu{}, Identity{},
                                         Dropout{}, Sum{}, Sin{}}),
                 x);
}

// Makes an infinity of a zero, and so shows its sign.
Value* Inverted(Site& s, Value* x) {
  if (!HoldsFloats(x)) return nullptr;
  if (s.dice.Percent(50))
    x = s.b.Add(s.dice.OneOf<Operator>({Add{}, Sub{}}), x, s.b.ScalarLike(x, s.dice.OneOf({0.0, -0.0})));
  if (s.dice.Percent(25)) return s.b.Add(Mul{}, s.Weight(x, {}), s.b.Add(Pow{}, x, s.b.ScalarLike(x, -0.5)));
  return s.dice.Percent(50) ? s.b.Add(Reciprocal{}, x) : s.b.Add(Div{}, s.Weight(x, {}), x);
}

Value* Gate(Site& s, Value* x) {
  Value* scaled = s.dice.Percent(30) ? s.b.Add(Mul{}, x, s.Weight(x, {})) : x;
  Value* gate = s.b.Add(s.dice.OneOf<Operator>({Sigmoid{}, HardSigmoid{1.0F / 6}, HardSigmoid{}, Softplus{}}), scaled);
  return s.b.Add(Mul{}, x, s.dice.Percent(30) ? s.b.Add(Tanh{}, gate) : gate);
}

Value* WithConstant(Site& s, Value* x) {
  const Sizes sizes = s.BroadcastSizes(x);
  if (s.dice.Percent(15)) return s.b.Add(Div{}, x, Positive(s, x, sizes));
  if (s.dice.Percent(5)) return s.b.Add(Pow{}, x, s.b.ScalarLike(x, s.dice.OneOf({1, 2, 3})));
  const auto op = x->type().dtype == DType::kBool
                      ? s.dice.OneOf<Operator>({And{}, Or{}, Xor{}})
                      : s.dice.OneOf<Operator>({Add{}, Add{}, Add{}, Mul{}, Mul{}, Mul{}, Sub{}, Max{}, Min{}});
  Value* weight = s.Weight(x, sizes);
  return s.dice.Percent(70) ? s.b.Add(op, x, weight) : s.b.Add(op, weight, x);
}

// An earlier value that broadcasts with `x`, as far as is known.
Value* Partner(Site& s, Value* x) {
  const Type& own = x->type();
  Value* partner = s.Earlier([&](const Type& type) {
    for (int i = 1; i <= std::min(type.rank(), own.rank()); ++i) {
      if (type.dim(-i).ToString() != own.dim(-i).ToString() && type.dim(-i) != 1 && own.dim(-i) != 1 &&
          s.dice.Percent(90))
        return false;
    }
    return type.dtype == own.dtype;
  });
  return partner ? partner : x;
}

Value* WithPartner(Site& s, Value* x) {
  Value* partner = Partner(s, x);
  if (HoldsFloats(x) && s.dice.Percent(15)) {
    Value* positive = s.b.Add(Add{}, s.b.Add(Abs{}, partner), Positive(s, x, {}));
    return s.b.Add(Mul{}, x, s.b.Add(Reciprocal{}, s.dice.Percent(50) ? s.b.Add(Sqrt{}, positive) : positive));
  }
  return s.b.Add(s.dice.OneOf<Operator>({Add{}, Add{}, Mul{}, Sub{}, Max{}, Mean{}}), x, partner);
}

Value* Bounded(Site& s, Value* x) {
  Value* low = s.dice.Percent(70) ? s.Weight(x, {}) : nullptr;
  return s.b.Add(Clip{}, x, low, s.dice.Percent(70) ? s.Weight(x, {}) : nullptr);
}

Value* Selection(Site& s, Value* x) {
  Value* condition = nullptr;
  if (s.dice.Percent(30)) {
    condition = s.b.Constant(s.dice.Uniform(DType::kBool, s.BroadcastSizes(x), 0, 1));
  } else {
    Value* other = s.dice.Percent(50) ? s.Weight(x, {}) : Partner(s, x);
    condition = s.b.Add(s.dice.OneOf<Operator>({Less{}, Greater{}, Equal{}, LessOrEqual{}}), x, other);
  }
  while (s.dice.Percent(30)) condition = s.b.Add(Not{}, condition);
  return s.b.Add(Where{}, condition, x, s.dice.Percent(50) ? s.Weight(x, s.BroadcastSizes(x)) : Partner(s, x));
}

Value* Casts(Site& s, Value* x) {
  using enum DType;
  if (!s.options.any_dtype) return nullptr;
  Value* cast = s.b.Add(Cast{s.dice.OneOf({kFloat32, kFloat32, kFloat64, kFloat16, kInt64, kInt32, kBool})}, x);
  if (s.dice.Percent(20)) return s.b.Add(CastLike{}, cast, x);
  return s.dice.Percent(60) ? s.b.Add(Cast{s.dice.OneOf({x->type().dtype, kFloat32})}, cast) : cast;
}

Value* Reduced(Site& s, Value* x) {
  if (x->type().rank() == 0) return nullptr;
  const bool keep = s.dice.Percent(60);
  if (s.dice.Percent(10)) return s.b.Add(ArgMax{s.Axis(x), keep}, x);
  const auto op = s.dice.OneOf<Operator>({ReduceSum{keep}, ReduceMean{keep}, ReduceMax{keep}, ReduceL2{keep}});
  return s.b.Add(op, x, s.dice.Percent(85) ? s.b.Ints(s.Axes(x->type().rank())) : nullptr);
}

Value* Normalized(Site& s, Value* x) {
  if (x->type().rank() == 0 || !HoldsFloats(x)) return nullptr;
  const int64_t width = FixedSize(x, -1);
  if (s.dice.Percent(40)) return s.b.Add(Softmax{s.Axis(x)}, x);
  if (width > 0 && s.dice.Percent(40)) {
    Value* scale = s.Weight(x, {width});
    return s.b.Add(LayerNormalization{.epsilon = 0.1F}, x, scale, s.dice.Percent(50) ? s.Weight(x, {width}) : nullptr);
  }
  Value* axes = s.b.Ints(s.dice.Percent(70) ? Sizes{-1} : s.Axes(x->type().rank()));
  Value* centered = s.dice.Percent(60) ? s.b.Add(Sub{}, x, s.b.Add(ReduceMean{}, x, axes)) : x;
  Value* square =
      s.dice.Percent(50) ? s.b.Add(Mul{}, centered, centered) : s.b.Add(Pow{}, centered, s.b.ScalarLike(x, 2));
  Value* variance = s.b.Add(ReduceMean{}, square, axes);
  Value* y = s.b.Add(Div{}, centered, s.b.Add(Sqrt{}, s.b.Add(Add{}, variance, s.b.ScalarLike(x, 0.125))));
  return width > 0 && s.dice.Percent(70) ? s.b.Add(Mul{}, y, s.Weight(x, {width})) : y;
}

Value* BatchNorm(Site& s, Value* x) {
  const Sizes channels = {FixedSize(x, 1)};
  if (channels[0] == 0 || !HoldsFloats(x)) return nullptr;
  return s.b.Add(BatchNormalization{}, Values{x, s.Weight(x, channels), s.Weight(x, channels), s.Weight(x, channels),
                                              Positive(s, x, channels)});
}

// What a layer often comes with.
Value* WithAffine(Site& s, Value* x) {
  while (x->type().is_ranked() && s.dice.Percent(50)) {
    Value* next = s.dice.Percent(30) ? BatchNorm(s, x) : WithConstant(s, x);
    if (next) x = next;
  }
  return x;
}

Value* Linear(Site& s, Value* x) {
  if (s.dice.Percent(50)) x = WithAffine(s, x);
  const int64_t depth = FixedSize(x, -1);
  const int64_t width = s.dice.Percent(40) ? depth : s.dice.Between(1, 4);
  if (depth == 0) return nullptr;
  if (x->type().rank() == 2 && s.dice.Percent(40)) {
    const Gemm gemm{s.dice.OneOf({1.0F, 0.5F}), s.dice.OneOf({1.0F, 2.0F, 0.0F}), false, s.dice.Percent(50)};
    Value* weight = s.Weight(x, gemm.trans_b ? Sizes{width, depth} : Sizes{depth, width});
    return WithAffine(s, s.b.Add(gemm, x, weight, s.dice.Percent(70) ? s.Weight(x, {width}) : nullptr));
  }
  if (x->type().rank() >= 2 && s.dice.Percent(25)) {
    Sizes swap(x->type().rank());
    std::iota(swap.begin(), swap.end(), 0);
    std::swap(swap.back(), swap[swap.size() - 2]);
    Value* transposed = s.b.Add(Transpose{swap}, x);
    return WithAffine(s, s.dice.Percent(50) ? s.b.Add(MatMul{}, x, transposed) : s.b.Add(MatMul{}, transposed, x));
  }
  if (const int64_t rows = FixedSize(x, -2); rows > 0 && s.dice.Percent(15)) {
    return WithAffine(s, s.b.Add(MatMul{}, s.Weight(x, {width, rows}), x));
  }
  const auto sizes = s.dice.OneOf<Sizes>({{depth, width}, {depth, width}, {depth, width}, {depth}, {1, depth, width}});
  return WithAffine(s, s.b.Add(MatMul{}, x, s.Weight(x, sizes)));
}

Windowing RandomWindow(Site& s, const Value* x) {
  Windowing window;
  const int spatial = x->type().rank() - 2;
  window.pads.resize(2 * static_cast<size_t>(spatial));
  for (int axis = 0; axis < spatial; ++axis) {
    const int64_t size = s.dice.OneOf({1, 1, 2, 3});
    window.kernel_shape.push_back(size);
    window.strides.push_back(s.dice.OneOf({1, 1, 1, 2}));
    window.dilations.push_back(s.dice.Percent(10) ? 2 : 1);
    window.pads[axis] = s.dice.Percent(50) ? s.dice.Between(0, size - 1) : 0;
    window.pads[spatial + axis] = s.dice.Percent(70) ? window.pads[axis] : s.dice.Between(0, size - 1);
  }
  if (s.dice.Percent(10)) {
    window = {s.dice.OneOf({AutoPad::kSameUpper, AutoPad::kSameLower}), window.kernel_shape, window.strides};
  }
  return window;
}

Value* MaybePadded(Site& s, Value* x) {
  if (!s.dice.Percent(35)) return x;
  const int rank = x->type().rank();
  Sizes pads(2 * static_cast<size_t>(rank));
  for (int i = 0; i < 2 * rank; ++i) pads[i] = i % rank >= 2 ? s.dice.OneOf({0, 1, 1, 1, 2}) : 0;
  const Pad pad{s.dice.Percent(85) ? Pad::Mode::kConstant : Pad::Mode::kEdge};
  return s.b.Add(pad, x, s.b.Ints(pads), s.dice.Percent(20) ? s.Weight(x, {}) : nullptr);
}

Value* Convolution(Site& s, Value* x) {
  if (x->type().rank() < 3 || !HoldsFloats(x)) return nullptr;
  x = WithAffine(s, x);
  const int64_t channels = FixedSize(x, 1);
  if (channels == 0) return nullptr;
  const int64_t group = s.dice.OneOf<int64_t>({1, 1, channels, channels % 2 == 0 ? 2 : 1});
  const int64_t each = s.dice.Between(1, 3);
  const bool transposed = s.dice.Percent(20);
  const Windowing window = RandomWindow(s, x);
  Sizes sizes = transposed ? Sizes{channels, each} : Sizes{group * each, channels / group};
  sizes.insert(sizes.end(), window.kernel_shape.begin(), window.kernel_shape.end());
  const Values operands = {MaybePadded(s, x), s.Weight(x, sizes),
                           s.dice.Percent(50) ? s.Weight(x, {group * each}) : nullptr};
  return WithAffine(s, s.b.Add(transposed ? Operator(ConvTranspose{window, group}) : Conv{window, group}, operands));
}

Value* Pooled(Site& s, Value* x) {
  if (x->type().rank() < 3) return nullptr;
  if (s.dice.Percent(15)) return s.b.Add(GlobalAveragePool{}, x);
  if (s.dice.Percent(15)) {
    std::vector<float> scales(x->type().rank(), 1);
    scales.back() = s.dice.OneOf({1.0F, 2.0F, 1.5F});
    const Resize resize{s.dice.OneOf({Resize::Mode::kNearest, Resize::Mode::kLinear})};
    return s.b.Add(resize, x, nullptr, s.b.Constant(Tensor::Of({std::ssize(scales)}, scales)));
  }
  Windowing window = RandomWindow(s, x);
  // A dilated window may hold nothing but padding, and ONNX does not say what that gives.
  window.dilations.clear();
  const bool ceil_mode = !window.pads_to_same() && s.dice.Percent(20);
  const auto op =
      s.dice.OneOf<Operator>({MaxPool{window, ceil_mode}, AveragePool{window, ceil_mode, s.dice.Percent(50)}});
  return s.b.Add(op, MaybePadded(s, s.dice.Percent(30) && HoldsFloats(x) ? s.b.Add(Relu{}, x) : x));
}

// As exports from TensorFlow have it.
Value* ChannelsLast(Site& s, Value* x) {
  const auto is_image = [&] { return x && x->type().is_ranked() && x->type().rank() == 4; };
  if (!is_image()) return nullptr;
  for (int64_t layers = s.dice.Between(1, 2); layers > 0 && is_image(); --layers) {
    Value* y = s.dice.OneOf<Motif>({Convolution, Convolution, Pooled})(s, s.b.Add(Transpose{{0, 3, 1, 2}}, x));
    if (!y) return nullptr;
    x = s.b.Add(Transpose{{0, 2, 3, 1}}, y);
    if (!x->type().is_ranked()) return nullptr;
    x = s.dice.OneOf<Motif>({Activation, WithConstant, WithPartner, Bounded})(s, x);
  }
  return x;
}

}  // namespace

std::vector<Motif> ArithmeticMotifs() {
  return {Activation,  Activation, Gate,        WithConstant, WithConstant, WithConstant, WithPartner,
          WithPartner, Bounded,    Selection,   Casts,        Reduced,      Normalized,   BatchNorm,
          Linear,      Linear,     Convolution, Convolution,  Pooled,       ChannelsLast, Inverted};
}

}  // namespace graphopt::fuzz
