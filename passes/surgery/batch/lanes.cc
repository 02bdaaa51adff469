#include "passes/surgery/batch/lanes.h"

#include <algorithm>
#include <map>

#include "graphopt/ir/ops/attention.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/placement.h"
#include "graphopt/ir/ops/quantization.h"
#include "graphopt/ir/ops/recurrent.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/resize.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/common/resolved.h"
#include "ir/ops/contrib/contrib.h"

namespace graphopt::batch {
namespace {

using Lanes = std::vector<Lane>;
constexpr int64_t kShared = Lane::kShared;

bool IsNamed(const Node& node, std::initializer_list<std::string_view> names) {
  return node.op().domain().empty() && std::ranges::count(names, node.op().name()) > 0;
}

int64_t IntAttribute(const Node& node, std::string_view name, int64_t otherwise) {
  const Attributes attributes = node.op().attributes();
  const auto* value = std::get_if<int64_t>(FindAttribute(attributes, name));
  return value ? *value : otherwise;
}

// A lane for each axis but `busy`, in the first `count` operands. `dropped` are not in the results.
Lanes AllBut(const Node& node, const Sizes& busy, size_t count = 1, const Sizes& dropped = {}) {
  Lanes lanes;
  for (const int64_t axis : AllAxes(node.operand(0)->type().rank())) {
    if (Contains(busy, axis)) continue;
    lanes.push_back(
        {Sizes(count, axis), {axis - std::ranges::count_if(dropped, [&](int64_t one) { return one < axis; })}});
  }
  return lanes;
}

// Of the result's axes, but for the last `kept`.
Lanes BroadcastLanes(const Node& node, const std::vector<bool>& varies, int kept) {
  const Type& result = node.result()->type();
  Lanes lanes;
  // The scalars of several samples are a vector.
  if (result.rank() == 0) {
    Lane& lane = lanes.emplace_back(Lane{{}, {0}});
    for (const bool one : varies) lane.operands.push_back(one ? 0 : kShared);
  }
  for (int back = result.rank(); back > kept; --back) {
    Lane lane{{}, {result.rank() - back}};
    for (int i = 0; i < node.num_operands(); ++i) {
      const int rank = node.operand(i) ? node.operand(i)->type().rank() : 0;
      const Dim size = rank >= back ? node.operand(i)->type().dim(-back) : 1;
      if (!varies[i] && size == 1) {
        lane.operands.push_back(kShared);
      } else if (rank >= back && size == result.dim(-back)) {
        lane.operands.push_back(rank - back);
      }
    }
    if (lane.operands.size() == varies.size()) lanes.push_back(std::move(lane));
  }
  return lanes;
}

Lanes ProductLanes(const Node& node, const std::vector<bool>& varies) {
  const int left = node.operand(0)->type().rank(), right = node.operand(1)->type().rank();
  if (const auto* gemm = node.As<ops::Gemm>()) {
    const Value* addend = node.operand(2);
    const bool has_rows = addend && addend->type().rank() == 2 && addend->type().dim(0) == node.result()->type().dim(0);
    const bool joins = has_rows && (varies[2] || addend->type().dim(0) != 1);
    const bool may_have_rows = addend && addend->type().rank() == 2 && addend->type().dim(0) != 1;
    if (may_have_rows && !has_rows) return {};
    return {{{gemm->trans_a ? 1 : 0, kShared, joins ? 0 : kShared}, {0}}};
  }
  if (right <= 2 && !varies[1]) return AllBut(node, {left - 1});
  return left >= 2 && right >= 2 && node.num_operands() == 2 ? BroadcastLanes(node, varies, 2) : Lanes{};
}

Lanes GatherLanes(const Node& node, int64_t gathered) {
  const int64_t added = node.operand(1)->type().rank();
  Lanes lanes = AllBut(node, {gathered});
  for (Lane& lane : lanes) lane.results[0] += lane.results[0] > gathered ? added - 1 : 0;
  for (const int64_t axis : AllAxes(added)) lanes.push_back({{kShared, axis}, {gathered + axis}});
  return lanes;
}

// GatherND and ScatterND leave the axes before and after those that their indices name.
Lanes CoordinateLanes(const Node& node) {
  const Type &data = node.operand(0)->type(), &indices = node.operand(1)->type();
  const int64_t leading = IntAttribute(node, "batch_dims", 0);
  Lanes lanes;
  for (const int64_t axis : AllAxes(leading)) lanes.push_back({{axis, axis}, {axis}});
  if (!indices.dim(-1).is_static()) return lanes;
  const int64_t first = leading + indices.dim(-1).value();
  for (const int64_t axis : AxesFrom(first, data.rank())) {
    const int64_t moved = axis - first + indices.rank() - 1;
    lanes.push_back(node.Is<ops::GatherND>() ? Lane{{axis}, {moved}} : Lane{{axis, kShared, moved}, {axis}});
  }
  return lanes;
}

Lanes ExpandLanes(const Node& node) {
  const Type &x = node.operand(0)->type(), &result = node.result()->type();
  const Dim& entries = node.operand(1)->type().dim(0);
  Lanes lanes;
  for (int back = x.rank(); back > 0 && entries.is_static(); --back) {
    if (x.dim(-back) != result.dim(-back)) continue;
    Lane& lane = lanes.emplace_back(Lane{{x.rank() - back}, {result.rank() - back}});
    if (node.Is<ops::Expand>() && back <= entries.value()) lane.size_entry = {1, entries.value() - back, true};
  }
  return lanes;
}

Lanes ResizeLanes(const Node& node, const ops::Resize& op) {
  constexpr int kSizes = 3;
  const int64_t position = op.axes.empty() ? 0 : std::ranges::find(op.axes, 0) - op.axes.begin();
  if (!op.axes.empty() && position == std::ssize(op.axes)) return {{{0}, {0}}};
  if (node.operand(0)->type().dim(0) != node.result()->type().dim(0) ||
      op.keep_aspect_ratio_policy != ops::Resize::AspectRatio::kStretch ||
      op.coordinate_transformation_mode == ops::Resize::Coordinates::kTfCropAndResize ||
      op.coordinate_transformation_mode == ops::Resize::Coordinates::kTfHalfPixelForNn) {
    return {};
  }
  Lane lane{{0}, {0}};
  if (node.operand(kSizes) && node.operand(kSizes)->type().dim(0) != 0) lane.size_entry = {kSizes, position, false};
  return {lane};
}

Lanes AttentionLanes(const Node& node, const std::vector<bool>& varies) {
  const Value* mask = node.operand(kMask);
  const bool joins = mask && mask->type().rank() == 4 && (varies[kMask] || mask->type().dim(0) != 1);
  if (joins && mask->type().dim(0) != node.operand(kQueries)->type().dim(0)) return {};
  return {{{0, 0, 0, joins ? 0 : kShared, 0, 0, 0}, {0}}};
}

// The ops whose first axis is a batch by their definition, with the operands that have it.
Lanes FirstAxisLanes(const Node& node) {
  static const std::map<std::string_view, Sizes> kSeveral = {
      {"GridSample", {0, 0}},
      {"MultiHeadAttention", {0, 0, 0, kShared, 0, kShared, 0, 0}},
      {"SkipLayerNormalization", {0, 0}},
      {"SkipSimplifiedLayerNormalization", {0, 0}}};
  constexpr std::string_view kOne[] = {"AveragePool",
                                       "BatchNormalization",
                                       "BiasGelu",
                                       "Conv",
                                       "ConvInteger",
                                       "ConvTranspose",
                                       "DepthToSpace",
                                       "FastGelu",
                                       "Gelu",
                                       "GlobalAveragePool",
                                       "GlobalLpPool",
                                       "GlobalMaxPool",
                                       "GroupNormalization",
                                       "InstanceNormalization",
                                       "LpPool",
                                       "LRN",
                                       "MatMulNBits",
                                       "MaxPool",
                                       "QLinearConv",
                                       "QuickGelu",
                                       "SpaceToDepth",
                                       "STFT"};
  constexpr std::string_view kOnRows[] = {"ArrayFeatureExtractor",
                                          "Binarizer",
                                          "CategoryMapper",
                                          "Imputer",
                                          "LabelEncoder",
                                          "OneHotEncoder",
                                          "LinearClassifier",
                                          "LinearRegressor",
                                          "Normalizer",
                                          "Scaler",
                                          "SVMClassifier",
                                          "SVMRegressor",
                                          "TreeEnsemble",
                                          "TreeEnsembleClassifier",
                                          "TreeEnsembleRegressor"};
  const std::string_view name = node.op().name();
  if (node.operand(0)->type().rank() < 2 || (!node.op().domain().empty() && !ops::FindContribOp(node))) return {};
  if (kSeveral.contains(name)) return {{kSeveral.at(name), {0}}};
  // The indices of a MaxPool count through the whole batch.
  const bool has_state = node.num_results() > 1 && (name == "MaxPool" || name == "BatchNormalization");
  const bool is_listed = std::ranges::count(kOne, name) + std::ranges::count(kOnRows, name) > 0;
  if (!is_listed || has_state) return {};
  return {{{0}, {0}}};
}

Lanes MovementLanes(const Node& node) {
  const int rank = node.operand(0)->type().rank();
  if (const auto* transpose = node.As<ops::Transpose>()) {
    Lanes lanes = AllBut(node, {});
    for (Lane& lane : lanes) lane.results = {Inverse(transpose->perm)[lane.operands[0]]};
    return lanes;
  }
  if (node.Is<ops::Slice>()) return AllBut(node, SlicedAxes(node).value_or(AllAxes(rank)));
  if (node.Is<ops::Pad>()) {
    const std::optional<ops::PadAmounts> pads = ops::ResolvePad(node);
    Sizes padded = AllAxes(rank);
    std::erase_if(padded, [&](int64_t axis) { return pads && pads->begin[axis] == 0 && pads->end[axis] == 0; });
    return AllBut(node, padded);
  }
  if (node.Is<ops::Expand, ops::Tile>()) return ExpandLanes(node);
  if (node.Is<ops::GatherND, ops::ScatterND>()) return CoordinateLanes(node);
  if (node.Is<ops::Trilu>()) return AllBut(node, {rank - 2, rank - 1});
  if (const auto* resize = node.As<ops::Resize>()) return ResizeLanes(node, *resize);
  return FirstAxisLanes(node);
}

Lanes AxisLanes(const Node& node, int64_t axis) {
  if (node.Is<ops::Gather>()) return GatherLanes(node, axis);
  if (node.Is<ops::Concat>()) return AllBut(node, {axis}, node.num_operands());
  if (node.Is<ops::ArgMax, ops::ArgMin>())
    return AllBut(node, {axis}, 1, IntAttribute(node, "keepdims", 1) == 0 ? Sizes{axis} : Sizes{});
  if (IsNamed(node, {"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"})) {
    // The scale may reach further to the left.
    const int rank = node.operand(0)->type().rank();
    return AllBut(node, AxesFrom(std::min<int64_t>(axis, rank - node.operand(1)->type().rank()), rank));
  }
  if (!node.Is<ops::GatherElements, ops::ScatterElements>()) return AllBut(node, {axis});
  Lanes lanes = AllBut(node, {axis}, node.num_operands());
  std::erase_if(lanes, [&](const Lane& lane) {
    return node.operand(0)->type().dim(lane.results[0]) != node.operand(1)->type().dim(lane.results[0]);
  });
  return lanes;
}

}  // namespace

bool IsBroadcasting(const Node& node) {
  return (node.op().Has(kElementwise) || node.Is<ops::Identity, ops::Cast>() || IsNamed(node, {"Dropout"})) &&
         !node.op().Has(kQuantizes) && !node.Is<ops::CastLike>();
}

std::optional<int64_t> WorkingAxis(const Node& node) {
  const bool has_one = node.Is<ops::ArgMax, ops::ArgMin, ops::Concat, ops::Gather, ops::GatherElements, ops::Hardmax,
                               ops::LayerNormalization, ops::LogSoftmax, ops::RMSNormalization, ops::ScatterElements,
                               ops::Softmax, ops::Split>() ||
                       IsNamed(node, {"TopK", "LpNormalization", "SimplifiedLayerNormalization"}) ||
                       (IsNamed(node, {"LayerNormalization"}) && ops::FindContribOp(node));
  if (!has_one) return std::nullopt;
  const int64_t axis = IntAttribute(node, "axis", -1);
  return axis < 0 ? axis + node.operand(0)->type().rank() : axis;
}

std::optional<Sizes> SlicedAxes(const Node& slice) {
  if (slice.operand(3)) return KnownAxes(slice.operand(3), slice.operand(0)->type().rank());
  const Dim& count = slice.operand(1)->type().dim(0);
  return count.is_static() ? std::optional(AllAxes(count.value())) : std::nullopt;
}

std::vector<Lane> LanesOf(const Node& node, const std::vector<bool>& varies) {
  if (!node.operand(0)) return {};
  const int rank = node.operand(0)->type().rank();
  if (IsBroadcasting(node)) return BroadcastLanes(node, varies, 0);
  if (node.Is<ops::CastLike>()) return AllBut(node, {});
  if (node.Is<ops::QuantizeLinear, ops::DequantizeLinear>()) {
    if (IntAttribute(node, "block_size", 0) > 0) return {};
    const bool has_one_scale = Product(node.operand(1)->type().dims()) == 1;
    return AllBut(node, has_one_scale ? Sizes{} : Sizes{(IntAttribute(node, "axis", 1) + rank) % rank});
  }
  if (node.Is<ops::MatMul, ops::Gemm>()) return ProductLanes(node, varies);
  if (const std::optional<ops::Reduction> reduction = ops::ResolveReduction(node))
    return AllBut(node, reduction->axes, 1, reduction->keepdims ? Sizes{} : reduction->axes);
  if (const std::optional<int64_t> axis = WorkingAxis(node)) return AxisLanes(node, *axis);
  if (IsNamed(node, {"CumSum", "CumProd"}))
    return AllBut(node, KnownAxes(node.operand(1), rank).value_or(AllAxes(rank)));
  if (node.Is<ops::LSTM, ops::GRU, ops::RNN>()) {
    const int64_t axis = IntAttribute(node, "layout", 0) == 0 ? 1 : 0;
    return {{{axis, kShared, kShared, kShared, 0, axis, axis}, {2 * axis, axis}}};
  }
  if (node.Is<ops::Attention>()) return AttentionLanes(node, varies);
  if (node.Is<ops::RotaryEmbedding>()) return {{node.operand(3) ? Sizes{0, kShared, kShared, 0} : Sizes{0, 0, 0}, {0}}};
  return MovementLanes(node);
}

}  // namespace graphopt::batch
