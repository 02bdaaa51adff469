// The gradients of ops that only move elements. Each goes back to where its element came from, and those of copies add
// up.
#include <algorithm>

#include "graphopt/ir/ops/blocks.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/placement.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/resolved.h"
#include "ir/ops/training/adjoints.h"
#include "passes/autodiff/gradient.h"

namespace graphopt::autodiff {
namespace {

// The node's op on another first operand.
Expr Again(const Site& s, Expr data) {
  Values operands = s.node.CopyOperands();
  operands[0] = data.value();
  return {data.builder(), data.builder().Add(s.node.op(), operands)};
}

// For any op that copies elements of x: run on their positions, it is a Gather from the flattened x.
Partials ThroughPositions(const Site& s) {
  const Expr flat = s.x.Flattened();
  const Expr positions = Again(s, flat.Places(0).ReshapedLike(s.x));
  return s.dy.Apply(ops::GatherGrad{}, positions, flat.Shape()).ReshapedLike(s.x);
}

Partials ReshapeBack(const Site& s) { return s.dy.ReshapedLike(s.x); }

Partials Concat(const Site& s) {
  const int64_t axis = s.attrs<ops::Concat>().axis;
  std::vector<Expr> parts(s.node.num_operands());
  for (int i = 0; i < s.node.num_operands(); ++i) parts[i] = s.operand(i).Shape({axis});
  const Values operands = {s.dy.value(), Concatenate(parts).value()};
  for (Value* part : s.x.builder().AddNode({ops::Split{axis}, operands, s.node.num_operands()})) {
    parts[part->index()] = {s.x.builder(), part};
  }
  return parts;
}

Partials Split(const Site& s) {
  std::vector<Expr> parts = s.gradients;
  for (Value* result : s.node.results()) {
    Expr& part = parts[result->index()];
    if (!part) part = s.x.Filled(Expr(s.x.builder(), result).Shape(), 0);
  }
  return Concatenate(parts, s.attrs<ops::Split>().axis);
}

// The gradient of a Slice with steps of 1 is a Pad.
Partials Slice(const Site& s) {
  const std::optional<std::vector<ops::AxisSlice>> slices = ops::ResolveSlice(s.node);
  const auto is_dense = [](const ops::AxisSlice& slice) { return slice.step == 1; };
  const Dim count = Product(s.operand(1).dims());
  if (!slices || !std::ranges::all_of(*slices, is_dense) || !count.is_static()) return ThroughPositions(s);
  // For each axis, its entry among the starts, after which comes a 0.
  Sizes entries(s.x.rank(), count.value());
  const Sizes axes = KnownAxes(s.node.operand(3), s.x.rank()).value_or(AllAxes(count.value()));
  for (int64_t entry = 0; const int64_t axis : axes) entries[axis] = entry++;
  const Expr shape = s.x.Shape();
  const Expr starts =
      Concatenate({s.operand(1).CastTo(DType::kInt64), shape.Operand(Sizes{0})}).Apply(ops::Gather{}, entries);
  const Expr before = Select(starts < 0, starts + shape, starts).Apply(ops::Max{}, 0).Apply(ops::Min{}, shape);
  const Expr after = shape - s.y.Shape() - before;
  return s.dy.Apply(ops::Pad{}, Concatenate({before, after})).ReshapedLike(s.x);
}

Expr Unpad(const Site& s) {
  const std::optional<ops::PadAmounts> pads = ops::ResolvePad(s.node);
  const auto crops = [](const Sizes& amounts) { return std::ranges::any_of(amounts, [](int64_t n) { return n < 0; }); };
  if (!pads || crops(pads->begin) || crops(pads->end))
    return s.dy.Apply(ops::Pad{}, -s.operand(1), Expr(), s.operand(3));
  Sizes ends;
  for (const int64_t amount : pads->end) ends.push_back(amount > 0 ? -amount : INT64_MAX);
  return s.dy.Apply(ops::Slice{}, pads->begin, ends);
}

Partials Pad(const Site& s) {
  if (s.attrs<ops::Pad>().mode != ops::Pad::Mode::kConstant) return ThroughPositions(s);
  const Expr is_fill = s.x.Filled(s.x.Shape(), 0).Apply(ops::Pad{}, s.operand(1), 1, s.operand(3));
  return {Unpad(s).ReshapedLike(s.x), Expr(), s.dy * is_fill};
}

Partials Gather(const Site& s) {
  const int64_t axis = s.attrs<ops::Gather>().axis;
  if (s.operand(1).rank() == 0) return PlaceAlong(s.dy.Unsqueezed({axis}), s.operand(1), axis, s.x);
  return s.dy.Apply(ops::GatherGrad{axis}, s.operand(1), s.x.Shape());
}

Partials GatherElements(const Site& s) {
  const int64_t axis = s.attrs<ops::GatherElements>().axis;
  // One element of each line, as a loss picks its class, needs no scatter.
  Dims one_of_each = s.x.dims();
  one_of_each[axis] = 1;
  if (s.y.dims() == one_of_each) return PlaceAlong(s.dy, s.operand(1), axis, s.x);
  const Expr zeros = s.x.Filled(s.x.Shape(), 0);
  return zeros.Apply(ops::ScatterElements{axis, ops::ScatterReduction::kAdd}, s.operand(1), s.dy);
}

// Without a reduction, ONNX allows no index twice.
Partials Scatter(const Site& s, ops::ScatterReduction reduction, Operator gather) {
  const Expr indices = s.operand(1);
  const Expr dupdates = s.dy.Apply(std::move(gather), indices);
  if (reduction == ops::ScatterReduction::kAdd) return {s.dy, Expr(), dupdates};
  if (reduction != ops::ScatterReduction::kNone) return Unsupported("none is implemented for its reduction");
  return {s.dy.Apply(s.node.op(), indices, s.x.Filled(s.operand(2).Shape(), 0)), Expr(), dupdates};
}

Partials DepthToSpace(const Site& s) {
  const auto& [blocksize, mode] = s.attrs<ops::DepthToSpace>();
  const Expr dx = s.dy.Apply(ops::SpaceToDepth{blocksize});
  if (mode == ops::DepthToSpace::Mode::kDCR) return dx;
  const Expr shape = Concatenate({s.x.Operand(Sizes{0, blocksize * blocksize, -1}), s.x.Shape({2, 3})});
  return dx.Apply(ops::Reshape{}, shape).Apply(ops::Transpose{{0, 2, 1, 3, 4}}).ReshapedLike(s.x);
}

}  // namespace

Gradients MovementGradients() {
  return {
      {kOf<ops::Reshape>, ReshapeBack},
      {kOf<ops::Flatten>, ReshapeBack},
      {kOf<ops::Squeeze>, ReshapeBack},
      {kOf<ops::Unsqueeze>, ReshapeBack},
      {kOf<ops::Transpose>,
       [](const Site& s) -> Partials { return s.dy.Apply(ops::Transpose{Inverse(s.attrs<ops::Transpose>().perm)}); }},
      {kOf<ops::Expand>, [](const Site& s) -> Partials { return s.dy; }},
      {kOf<ops::BroadcastGrad>, [](const Site& s) -> Partials { return s.dy.Apply(ops::Expand{}, s.x.Shape()); }},
      {kOf<ops::Tile>,
       [](const Site& s) -> Partials { return ops::SumTiles(s.dy, s.operand(1), s.x.Shape(), s.x.rank()); }},
      {kOf<ops::Concat>, Concat},
      {.op = kOf<ops::Split>, .formula = Split, .takes_all_gradients = true},
      {kOf<ops::Slice>, Slice},
      {kOf<ops::Pad>, Pad},
      {kOf<ops::Trilu>, [](const Site& s) -> Partials { return Again(s, s.dy); }},
      {Named("ReverseSequence"), [](const Site& s) -> Partials { return Again(s, s.dy); }},
      {kOf<ops::Gather>, Gather},
      {kOf<ops::GatherElements>, GatherElements},
      {kOf<ops::GatherND>, ThroughPositions},
      {Named("Compress"), ThroughPositions},
      {kOf<ops::ScatterElements>,
       [](const Site& s) {
         const auto& [axis, reduction] = s.attrs<ops::ScatterElements>();
         return Scatter(s, reduction, ops::GatherElements{axis});
       }},
      {kOf<ops::ScatterND>,
       [](const Site& s) { return Scatter(s, s.attrs<ops::ScatterND>().reduction, ops::GatherND{}); }},
      {kOf<ops::DepthToSpace>, DepthToSpace},
      {kOf<ops::SpaceToDepth>,
       [](const Site& s) -> Partials {
         const auto& [blocksize, mode] = s.attrs<ops::SpaceToDepth>();
         return s.dy.Apply(ops::DepthToSpace{blocksize, mode});
       }},
      // Their operands say what to make.
      {kOf<ops::Range>},
      {Named("EyeLike")},
      {Named("OneHot")},
  };
}

}  // namespace graphopt::autodiff
