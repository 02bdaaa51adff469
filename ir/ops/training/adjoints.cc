#include "ir/ops/training/adjoints.h"

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/images/sliding_window.h"

namespace graphopt::ops {
namespace {

absl::StatusOr<Dims> ShapeOperand(const InferContext& c, int operand) {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 0));
  std::optional<Dims> dims = c.contents(operand);
  if (dims && c.dtype(operand) == DType::kInt64 && c.rank(operand) == 1) return *std::move(dims);
  return Invalid("its shape must be a vector of int64 of known length, not ", c.type(operand).ToString());
}

}  // namespace

absl::Status BroadcastGrad::Infer(InferContext& c) const {
  ABSL_ASSIGN_OR_RETURN(Dims dims, ShapeOperand(c, 1));
  const auto gives_way = [](const Dim& dim, const Dim& to) {
    return dim.Equals(1) != Answer::kNo || dim.Equals(to) != Answer::kNo;
  };
  if (std::ssize(dims) > c.rank(0) || !std::equal(dims.rbegin(), dims.rend(), c.dims(0).rbegin(), gives_way)) {
    return Invalid(ToString(dims), " does not broadcast to ", ToString(c.dims(0)));
  }
  return c.Yield(c.dtype(0), std::move(dims));
}

absl::StatusOr<Values> BroadcastGrad::Decompose(const Node& node, Builder& b) const {
  if (!node.result()->type().is_ranked()) return Unsupported("the rank of its gradient is unknown");
  const Expr gradient(b, node.operand(0)), shape(b, node.operand(1));
  if (gradient.rank() == 0) return Values{gradient.value()};
  const Sizes leading(gradient.rank() - node.result()->type().rank(), 1);
  const Expr tile = leading.empty() ? shape : Concatenate({shape.Operand(leading), shape});
  const Expr repeats = Select(tile.Apply(Equal{}, 1), gradient.Shape(), 1);
  return Values{SumTiles(gradient, repeats, tile, gradient.rank()).Apply(Reshape{.allowzero = true}, shape).value()};
}

absl::Status GatherGrad::Infer(InferContext& c) const {
  ABSL_ASSIGN_OR_RETURN(Dims dims, ShapeOperand(c, 2));
  if (axis < 0 || axis >= std::ssize(dims)) return Invalid("axis ", axis, " is out of range for ", ToString(dims));
  if (c.dtype(1) != DType::kInt64 && c.dtype(1) != DType::kInt32) return Invalid("its indices are ", Name(c.dtype(1)));
  Dims gathered = dims;
  gathered.insert(gathered.erase(gathered.begin() + axis), c.dims(1).begin(), c.dims(1).end());
  ABSL_RETURN_IF_ERROR(CheckDims(c, 0, "gradient", gathered));
  return c.Yield(c.dtype(0), std::move(dims));
}

// ScatterND would need no expanded indices, but ONNX Runtime's threads lose updates where its indices repeat.
absl::StatusOr<Values> GatherGrad::Decompose(const Node& node, Builder& b) const {
  if (!node.result()->type().is_ranked()) return Unsupported("the rank of an operand is unknown");
  const Expr gradient(b, node.operand(0)), indices(b, node.operand(1));
  const int rank = node.result()->type().rank();
  const Expr list = indices.Flattened();
  const Expr shape = Concatenate(
      {gradient.Shape(AllAxes(axis)), list.Shape(), gradient.Shape(AxesFrom(axis + indices.rank(), gradient.rank()))});
  const Expr places = list.Along(axis, rank).Apply(Expand{}, shape);
  const Expr updates = gradient.Apply(Reshape{.allowzero = true}, shape);
  const Expr zeros = gradient.Filled(Expr(b, node.operand(2)), 0);
  return Values{zeros.Apply(ScatterElements{axis, ScatterReduction::kAdd}, places, updates).value()};
}

Expr SumTiles(Expr x, Expr repeats, Expr tile, int rank) {
  Sizes interleaved;
  Sizes repeat_axes;
  for (int axis = 0; axis < rank; ++axis) {
    interleaved.insert(interleaved.end(), {axis, rank + axis});
    repeat_axes.push_back(2 * axis);
  }
  return x.Apply(Reshape{.allowzero = true}, Concatenate({repeats, tile}).Apply(Gather{}, interleaved))
      .Sum(repeat_axes, false);
}

absl::StatusOr<Windowing> WithExplicitPads(Windowing window, const Dims& image) {
  if (window.kernel_shape.empty()) return Unsupported("the size of its kernel is symbolic");
  if (!window.pads_to_same()) return window;
  Sizes spatial;
  for (const Dim& dim : Spatial(image)) {
    // At a stride of 1, every size is padded alike.
    if (!dim.is_static() && window.strides[spatial.size()] > 1)
      return Unsupported("its pads depend on a symbolic size");
    spatial.push_back(dim.is_static() ? dim.value() : 1);
  }
  window.pads = window.ResolvePads(spatial);
  if (std::ranges::min(window.pads) < 0) return Unsupported("its first window starts within the image");
  window.auto_pad = AutoPad::kNotSet;
  return window;
}

Expr ConvolveBack(const Conv& conv, Expr gradient, Expr weights, Expr image) {
  ConvTranspose back{conv.window, conv.group};
  const int rank = conv.window.rank();
  Sizes overlong;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = conv.window.strides[axis];
    int64_t& pad_after = back.window.pads[rank + axis];
    const Dim covered =
        (gradient.dims()[axis + 2] - 1) * stride + conv.window.extent(axis) - conv.window.pads[axis] - pad_after;
    // What no window reaches at the end of the padded image; negative where the last one hangs over it.
    const Dim rest = image.dims()[axis + 2] - covered;
    if (rest.is_static()) {
      back.output_padding.push_back(std::max<int64_t>(rest.value(), 0));
      pad_after -= std::min<int64_t>(rest.value(), 0);
    } else {
      back.output_padding.push_back(stride - 1);
      overlong.push_back(axis + 2);
    }
  }
  const Expr result = gradient.Apply(back, weights);
  if (overlong.empty()) return result;
  return result.Apply(Slice{}, Sizes(overlong.size(), 0), image.Shape(overlong), overlong).ReshapedLike(image);
}

void RegisterAdjointOps(OpRegistry& registry) { registry.Register<BroadcastGrad, GatherGrad>(); }

}  // namespace graphopt::ops
