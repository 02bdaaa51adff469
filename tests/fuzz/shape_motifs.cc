// Motifs that move elements about, and that compute with sizes.
#include <algorithm>
#include <limits>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "tests/fuzz/site.h"

namespace graphopt::fuzz {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace)

constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();

// A vector of one element, in one of the ways that exporters have.
Value* SizeOf(Site& s, Value* x, int64_t axis) {
  if (s.opset >= 15 && s.dice.Percent(30)) return s.b.Add(Shape{axis, axis + 1}, x);
  Value* shape = s.b.Add(Shape{}, x);
  if (s.dice.Percent(30)) return s.b.Add(Slice{}, shape, s.b.Ints({axis}), s.b.Ints({axis + 1}));
  return s.b.Add(Unsqueeze{}, s.b.Add(Gather{}, shape, s.b.Int(axis)), s.b.Ints({0}));
}

// A small integer, perhaps negative, computed from the sizes of any values.
Value* SizeExpression(Site& s, int depth = 2) {
  if (depth == 0 || s.dice.Percent(30)) {
    Value* x = s.Earlier([](const Type& type) { return type.rank() > 0; });
    return x && s.dice.Percent(75) ? SizeOf(s, x, s.Axis(x)) : s.b.Ints({s.dice.Between(-1, 3)});
  }
  Value* left = SizeExpression(s, depth - 1);
  if (s.dice.Percent(35)) {
    const auto op = s.dice.OneOf<Operator>({Div{}, Div{}, Mod{}, Mul{}});
    return s.b.Add(op, left, s.b.Ints({s.dice.OneOf({1, 2, 2, 3, -1, -2})}));
  }
  if (s.dice.Percent(10)) {
    Value* real = s.b.Add(Cast{DType::kFloat32}, left);
    real = s.b.Add(Mul{}, real, s.b.ScalarLike(real, s.dice.OneOf({0.5, 1.0, 1.5})));
    return s.b.Add(Cast{DType::kInt64}, s.dice.Percent(50) ? s.b.Add(Ceil{}, real) : real);
  }
  if (s.dice.Percent(8)) {
    // A hash wraps around, and the remainder is small again.
    Value* hash = s.b.Add(Mul{}, left, s.b.Ints({s.dice.OneOf<int64_t>({1, 1, 2654435761})}));
    return s.b.Add(Mod{}, s.b.Add(Cast{DType::kInt64}, s.b.Add(Cast{DType::kInt32}, hash)), s.b.Ints({7}));
  }
  Value* right = SizeExpression(s, depth - 1);
  if (s.dice.Percent(15)) {
    Value* condition = s.b.Add(s.dice.OneOf<Operator>({Less{}, Equal{}, Greater{}}), left, right);
    return s.b.Add(Where{}, condition, s.dice.OneOf({left, s.b.Ints({1})}), right);
  }
  return s.b.Add(s.dice.OneOf<Operator>({Add{}, Sub{}, Sub{}, Min{}, Max{}}), left, right);
}

Value* Transposed(Site& s, Value* x) {
  return x->type().rank() > 0 ? s.b.Add(Transpose{s.dice.Permutation(x->type().rank())}, x) : nullptr;
}

// Merges and splits axes, and spells the target with numbers, 0, -1 or sizes.
Value* Reshaped(Site& s, Value* x) {
  const Dims& dims = x->type().dims();
  Values entries;
  bool has_wildcard = false;
  const auto add = [&](const Dim& dim, Value* computed, bool may_copy) {
    if (may_copy && s.dice.Percent(25)) {
      entries.push_back(s.b.Ints({0}));
    } else if (!has_wildcard && s.dice.Percent(20)) {
      has_wildcard = true;
      entries.push_back(s.b.Ints({-1}));
    } else {
      entries.push_back(dim.is_static() && s.dice.Percent(90) ? s.b.Ints({dim.value()}) : computed);
    }
  };
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    if (s.dice.Percent(12)) entries.push_back(s.b.Ints({1}));
    Value* size = SizeOf(s, x, axis);
    if (axis + 1 < std::ssize(dims) && s.dice.Percent(30)) {
      add(dims[axis] * dims[axis + 1], s.b.Add(Mul{}, size, SizeOf(s, x, axis + 1)), false);
      ++axis;
    } else if (const Dim half = Dim::FloorDiv(dims[axis], 2); half * 2 == dims[axis] && s.dice.Percent(40)) {
      add(half, s.b.Add(Div{}, size, s.b.Ints({2})), false);
      entries.insert(entries.end() - s.dice.Between(0, 1), s.b.Ints({2}));
    } else if (dims[axis] != 1 || s.dice.Percent(60)) {
      add(dims[axis], size, axis == std::ssize(entries));
    }
  }
  Value* target = entries.empty() ? s.b.Ints({}) : s.b.Add(Concat{}, entries);
  if (const std::optional<Sizes> known = KnownInts(target); known && s.dice.Percent(80)) target = s.b.Ints(*known);
  return s.b.Add(Reshape{s.opset >= 14 && s.dice.Percent(25)}, x, target);
}

Value* UnitAxes(Site& s, Value* x) {
  const int rank = x->type().rank();
  if (s.dice.Percent(20)) return s.b.Add(Flatten{s.dice.Between(0, rank)}, x);
  Sizes ones;
  for (int axis = 0; axis < rank; ++axis) {
    if (x->type().dim(axis) == 1 && s.dice.Percent(70)) ones.push_back(axis - (s.dice.Percent(30) ? rank : 0));
  }
  if (!ones.empty() && s.dice.Percent(70)) return s.b.Add(Squeeze{}, x, s.dice.Percent(85) ? s.b.Ints(ones) : nullptr);
  Sizes axes = s.dice.Permutation(rank + s.dice.Between(1, 2));
  axes.resize(axes.size() - rank);
  return s.b.Add(Unsqueeze{}, x, s.b.Ints(axes));
}

Value* Repeated(Site& s, Value* x) {
  if (s.dice.Percent(25)) {
    Sizes repeats(x->type().rank());
    for (int64_t& count : repeats) count = s.dice.OneOf({1, 1, 1, 2});
    return s.b.Add(Tile{}, x, s.b.Ints(repeats));
  }
  if (s.dice.Percent(50)) return s.b.Add(Expand{}, x, s.b.Ints(s.BroadcastSizes(x)));
  Value* shape = s.b.Add(Shape{}, s.dice.Percent(50) ? x : s.dice.From(s.values));
  if (s.dice.Percent(40)) return s.b.Add(Expand{}, x, shape);
  const ConstantOfShape fill{Tensor::FromDoubles(x->type().dtype, {1}, {s.dice.OneOf({0.0, 1.0, 2.0})})};
  Value* filled = s.dice.Percent(50) ? s.b.Add(fill, shape) : s.b.Add(Expand{}, s.Weight(x, {}), shape);
  return s.b.Add(s.dice.OneOf<Operator>({Add{}, Mul{}}), x, filled);
}

Value* Sliced(Site& s, Value* x) {
  if (x->type().rank() == 0) return nullptr;
  if (s.dice.Percent(20)) {
    Value* start = s.dice.Percent(60) ? s.b.Ints({0}) : SizeExpression(s);
    Value* end = SizeExpression(s);
    return s.b.Add(Slice{}, x, start, end, s.b.Ints({s.Axis(x)}));
  }
  const Sizes axes = s.Axes(x->type().rank());
  Sizes starts;
  Sizes ends;
  Sizes steps;
  for (size_t i = 0; i < axes.size(); ++i) {
    steps.push_back(s.dice.OneOf({1, 1, 1, 1, 1, 2, -1, -2}));
    starts.push_back(steps[i] > 0 ? s.dice.OneOf({0, 0, 0, 1, -1, -2, -9}) : s.dice.OneOf({-1, -1, 9, 1}));
    ends.push_back(steps[i] > 0 ? s.dice.OneOf<int64_t>({kEnd, kEnd, 9, 2, 3, -1}) : s.dice.OneOf<int64_t>({-kEnd, 0}));
  }
  return s.b.Add(Slice{}, Values{x, s.b.Ints(starts), s.b.Ints(ends), s.b.Ints(axes), s.b.Ints(steps)});
}

Value* Gathered(Site& s, Value* x) {
  if (x->type().rank() == 0) return nullptr;
  const int64_t axis = s.Axis(x);
  const Dim& dim = x->type().dim(axis);
  const int64_t size = dim.is_static() ? dim.value() : 1;
  if (s.dice.Percent(20)) {
    Value* limit = s.b.Add(Squeeze{}, SizeOf(s, x, axis), s.b.Ints({0}));
    return s.b.Add(Gather{axis}, x, s.b.Add(Range{}, s.b.Int(s.dice.Between(0, 1)), limit, s.b.Int(1)));
  }
  if (size == 0) return nullptr;
  const auto sizes = s.dice.OneOf<Sizes>({{}, {}, {1}, {2}, {size}, {1, 2}});
  Sizes indices(*CountElements(sizes));
  const bool in_order = s.dice.Percent(40);
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = in_order ? i % size : s.dice.Between(-size, size - 1);
  return s.b.Add(Gather{axis}, x, s.b.Constant(Tensor::FromInts(DType::kInt64, sizes, indices)));
}

// Cuts an axis in two, and joins the parts again in some order or not at all.
Value* Parts(Site& s, Value* x) {
  if (x->type().rank() == 0) return nullptr;
  const int64_t axis = s.Axis(x);
  const Dim& dim = x->type().dim(axis);
  const int64_t cut = dim.is_static() ? s.dice.Between(0, dim.value()) : 1;
  Values parts;
  if (dim.is_static() && dim.value() > 1 && dim.value() <= 4 && s.dice.Percent(30)) {
    for (int64_t i = 0; i < dim.value(); ++i) parts.push_back(s.b.Add(Gather{axis}, x, s.b.Int(i)));
    return s.b.Add(Sum{}, parts);
  }
  if (dim.is_static() && s.dice.Percent(40)) {
    const bool even = dim.value() > 0 && dim.value() % 2 == 0 && s.dice.Percent(50);
    parts = s.b.AddNode({Split{axis}, {x, even ? nullptr : s.b.Ints({cut, dim.value() - cut})}, 2});
  } else {
    for (const Sizes& ends : {Sizes{0, cut}, Sizes{cut + (s.dice.Percent(15) ? 1 : 0), kEnd}}) {
      parts.push_back(s.b.Add(Slice{}, Values{x, s.b.Ints({ends[0]}), s.b.Ints({ends[1]}), s.b.Ints({axis})}));
    }
  }
  if (s.dice.Percent(30)) std::swap(parts[0], parts[1]);
  if (s.dice.Percent(30)) parts[0] = s.b.Add(Abs{}, parts[0]);
  return s.dice.Percent(25) ? parts[0] : s.b.Add(Concat{axis}, parts);
}

Value* Joined(Site& s, Value* x) {
  const Type& own = x->type();
  if (own.rank() == 0) return nullptr;
  const int64_t axis = s.Axis(x);
  Values parts = {x};
  while (parts.size() < 3 && s.dice.Percent(70)) {
    Value* other = s.Earlier([&](const Type& type) {
      bool fits = type.dtype == own.dtype && type.rank() == own.rank();
      for (int i = 0; fits && i < own.rank(); ++i) fits = i == axis || type.dim(i).ToString() == own.dim(i).ToString();
      return fits;
    });
    parts.insert(parts.begin() + s.dice.Between(0, 1), other ? other : x);
  }
  return s.b.Add(Concat{axis}, parts);
}

Value* Padded(Site& s, Value* x) {
  const int rank = x->type().rank();
  if (rank == 0) return nullptr;
  const bool wrapped = s.dice.Percent(40);
  const int64_t inserted = s.dice.Between(0, rank);
  Value* data = wrapped ? s.b.Add(Unsqueeze{}, x, s.b.Ints({inserted})) : x;
  const int64_t axes = rank + (wrapped ? 1 : 0);
  const Pad pad{s.dice.OneOf({Pad::Mode::kConstant, Pad::Mode::kConstant, Pad::Mode::kEdge, Pad::Mode::kReflect})};
  Sizes pads(2 * axes);
  for (int64_t i = 0; i < 2 * axes; ++i) {
    const bool may_crop = pad.mode == Pad::Mode::kConstant && s.dice.Percent(10);
    if (s.dice.Percent(30) && !(wrapped && i % axes == inserted)) pads[i] = may_crop ? -1 : 1;
  }
  Value* padded = s.b.Add(pad, data, s.b.Ints(pads), s.dice.Percent(30) ? s.Weight(x, {}) : nullptr);
  return wrapped ? s.b.Add(Squeeze{}, padded, s.b.Ints({inserted})) : padded;
}

// Makes the numbers that a graph computes from sizes a part of its results.
Value* WithSizes(Site& s, Value* x) {
  Value* number = SizeExpression(s, 3);
  if (s.dice.Percent(15)) number = s.b.Add(Size{}, x);
  if (s.dice.Percent(15)) number = s.b.Add(ReduceProd{}, s.b.Add(Shape{}, x));
  if (s.dice.Percent(20)) {
    Value* limit = s.b.Add(Reshape{}, SizeExpression(s), s.b.Ints({}));
    number = s.b.Add(Range{}, Values{s.b.Int(s.dice.Between(0, 1)), limit, s.b.Int(s.dice.OneOf({1, 1, 2, -1}))});
    return s.b.Add(Cast{x->type().dtype}, number);
  }
  return s.b.Add(Add{}, x, s.b.Add(Cast{x->type().dtype}, number));
}

}  // namespace

std::vector<Motif> ShapeMotifs() {
  return {Transposed, Transposed, Transposed, Reshaped, Reshaped, Reshaped, UnitAxes, UnitAxes,
          Repeated,   Sliced,     Sliced,     Gathered, Parts,    Joined,   Padded,   WithSizes};
}

}  // namespace graphopt::fuzz
