#include "ir/onnx/opsets/legacy_nn.h"

#include <algorithm>
#include <numeric>

#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/resize.h"
#include "graphopt/ir/ops/shape.h"

namespace graphopt {
namespace {

template <typename T>
T AttributeOr(const ops::Opaque& op, std::string_view name, const T& otherwise) {
  const T* value = std::get_if<T>(FindAttribute(op.attributes, name));
  return value ? *value : otherwise;
}

// Today's op, with those attributes of the old one that it has fields for.
template <OpStruct T>
absl::StatusOr<Operator> Today(const ops::Opaque& op) {
  Attributes attributes = op.attributes;
  return Operator::FromAttributes(kOpDef<T>, attributes);
}

Value* ScalesOf(const ops::Opaque& op, const Node& node, Builder& b) {
  if (node.operand(1)) return node.operand(1);
  const std::vector<float> of_image = {1, 1, AttributeOr(op, "height_scale", 1.0F),
                                       AttributeOr(op, "width_scale", 1.0F)};
  const std::vector<float> scales = AttributeOr(op, "scales", of_image);
  return b.Constant(Tensor::Of({std::ssize(scales)}, scales));
}

// Upsample and the first Resize had asymmetric coordinates, which rounded up along an axis that shrinks and down along
// one that grows.
absl::StatusOr<Values> Resample(const ops::Opaque& op, const Node& node, Builder& b) {
  using ops::Resize;
  const auto mode = AttributeOr<std::string>(op, "mode", "nearest");
  if (mode != "nearest" && mode != "linear" && mode != "bilinear") return Invalid(Quoted(mode), " is no mode");
  const auto resize = [&](Value* x, Value* scales, Resize::Rounding rounding) {
    const Resize::Mode kind = mode == "nearest" ? Resize::Mode::kNearest : Resize::Mode::kLinear;
    return b.Add(Resize{kind, Resize::Coordinates::kAsymmetric, rounding}, x, nullptr, scales);
  };
  Value* x = node.operand(0);
  Value* scales = ScalesOf(op, node, b);
  const auto grows = [](double scale) { return scale >= 1; };
  if (mode != "nearest" || op.name == "Upsample" ||
      (scales->constant() && std::ranges::all_of(scales->constant()->ToDoubles(), grows))) {
    return Values{resize(x, scales, Resize::Rounding::kFloor)};
  }
  Value* one = b.ScalarLike(scales, 1);
  Value* shrunk = resize(x, b.Add(ops::Min{}, scales, one), Resize::Rounding::kCeil);
  const auto may_keep_size = [](double scale) { return scale > 1 && scale < 2; };
  if (!scales->constant() || std::ranges::none_of(scales->constant()->ToDoubles(), may_keep_size)) {
    return Values{resize(shrunk, b.Add(ops::Max{}, scales, one), Resize::Rounding::kFloor)};
  }
  // A Resize that changes no size resamples nothing. So the axes that have shrunk are doubled, and halved again.
  Value* shrinks = b.Add(ops::Less{}, scales, one);
  Value* grown =
      resize(shrunk, b.Add(ops::Where{}, shrinks, b.ScalarLike(scales, 2), scales), Resize::Rounding::kFloor);
  return Values{resize(grown, b.Add(ops::Where{}, shrinks, b.ScalarLike(scales, 0.5), one), Resize::Rounding::kFloor)};
}

absl::StatusOr<Values> Gemm(const ops::Opaque& op, const Node& node, Builder& b) {
  ABSL_ASSIGN_OR_RETURN(const Operator gemm, Today<ops::Gemm>(op));
  return Values{b.Add(gemm, node.CopyOperands())};
}

// A vector of slopes ran along the channels.
absl::StatusOr<Values> PRelu(const ops::Opaque& /*op*/, const Node& node, Builder& b) {
  Value* x = node.operand(0);
  Value* slope = node.operand(1);
  if (!x->type().is_ranked() || !slope->type().is_ranked()) return Unsupported("the rank of an operand is unknown");
  if (slope->type().rank() == 1 && x->type().rank() > 2) {
    Sizes axes(x->type().rank() - 2);
    std::iota(axes.begin(), axes.end(), 1);
    slope = b.Add(ops::Unsqueeze{}, slope, b.Ints(axes));
  }
  return Values{b.Add(ops::PRelu{}, x, slope)};
}

// More than one result meant training, and the fourth and fifth were the batch's own statistics. Without `spatial`,
// each element of an image was a channel of its own.
absl::StatusOr<Values> BatchNormalization(const ops::Opaque& op, const Node& node, Builder& b) {
  Values operands = node.CopyOperands();
  const Type& scale = operands[1]->type();
  const bool flattens = AttributeOr<int64_t>(op, "spatial", 1) == 0 && (!scale.is_ranked() || scale.rank() > 1);
  if (flattens) {
    operands[0] = b.Add(ops::Flatten{}, operands[0]);
    for (size_t i = 1; i < operands.size(); ++i) operands[i] = b.Add(ops::Reshape{}, operands[i], b.Ints({-1}));
  }
  ABSL_ASSIGN_OR_RETURN(const Operator normalization, node.num_results() > 1
                                                          ? Today<ops::TrainingBatchNormalization>(op)
                                                          : Today<ops::BatchNormalization>(op));
  Values results = b.AddNode({normalization, operands, node.num_results() > 1 ? 3 : 1});
  if (node.num_results() > 3) {
    const Values of_batch = b.AddNode({ops::TrainingBatchNormalization{.momentum = 0}, operands, 3});
    results.insert(results.end(), of_batch.begin() + 1, of_batch.end());
  }
  for (size_t i = 0; i < results.size() && flattens; ++i) {
    results[i] = b.Add(ops::Reshape{}, results[i], b.Add(ops::Shape{}, node.operand(i == 0 ? 0 : 1)));
  }
  return results;
}

// The mask had the type of the data. Before opset 7 an attribute chose between training and inference.
absl::StatusOr<Values> Dropout(const ops::Opaque& op, const Node& node, Builder& b) {
  Values operands = {node.operand(0)};
  if (op.version < 7 && AttributeOr<int64_t>(op, "is_test", 0) == 0) {
    operands.push_back(b.Constant(Tensor::Scalar(DType::kFloat32, AttributeOr(op, "ratio", 0.5F))));
    operands.push_back(b.Constant(Tensor::Scalar(DType::kBool, 1)));
  }
  Values results = b.AddNode({ops::Dropout{}, operands, node.num_results()});
  if (results.size() > 1) results[1] = b.Add(ops::Cast{operands[0]->type().dtype}, results[1]);
  return results;
}

// Scale and bias were per group.
absl::StatusOr<Values> GroupNormalization(const ops::Opaque& op, const Node& node, Builder& b) {
  ABSL_ASSIGN_OR_RETURN(const Operator normalization, Today<ops::GroupNormalization>(op));
  Values operands = node.CopyOperands();
  Value* channels = b.Add(ops::Shape{1, 2}, operands[0]);
  Value* group_size = b.Add(ops::Div{}, channels, b.Int(normalization.As<ops::GroupNormalization>()->num_groups));
  for (size_t i = 1; i < operands.size(); ++i) {
    Value* repeated = b.Add(ops::Expand{}, b.Add(ops::Unsqueeze{}, operands[i], b.Ints({1})), group_size);
    operands[i] = b.Add(ops::Reshape{}, repeated, channels);
  }
  return Values{b.Add(normalization, operands)};
}

struct LayerRow {
  std::string_view op;
  int since;
  int before;
  LegacyDecomposition decompose;
};
constexpr LayerRow kLayerRows[] = {
    {"BatchNormalization", 1, 14, BatchNormalization},
    {"Dropout", 1, 10, Dropout},
    {"Gemm", 1, 7, Gemm},
    {"GroupNormalization", 18, 21, GroupNormalization},
    {"PRelu", 1, 7, PRelu},
    {"Resize", 10, 11, Resample},
    {"Upsample", 1, 10, Resample},
};

}  // namespace

LegacyDecomposition FindLegacyNnDecomposition(const ops::Opaque& op) {
  const LayerRow* row = std::ranges::find(kLayerRows, op.name, &LayerRow::op);
  const bool applies =
      op.domain.empty() && row != std::end(kLayerRows) && op.version >= row->since && op.version < row->before;
  return applies ? row->decompose : nullptr;
}

}  // namespace graphopt
