// Layers and moves in terms of each other.
#include <algorithm>

#include "graphopt/ir/ops/convolution.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/pooling.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/resolved.h"
#include "passes/algebra/reshaping.h"
#include "passes/targets/forms.h"

namespace graphopt::targets {
namespace {

// As many Slices as this may stand for one Gather or Tile.
constexpr int64_t kMostPieces = 64;

// By a Reshape with a constant target.
Expr InDims(Expr x, const Dims& dims) {
  if (!x || !x.builder().status().ok()) return {};
  const std::optional<Sizes> target = ConstantTarget(x.dims(), dims, {});
  return target ? x.Apply(ops::Reshape{}, *target) : Expr();
}

Expr AsResult(const Site& s, Expr x) {
  return s.result_type().is_ranked() ? InDims(x, s.result_type().dims()) : Expr();
}

Expr Piece(Expr x, int64_t axis, int64_t start, int64_t length) {
  return x.Apply(ops::Slice{}, Sizes{start}, Sizes{start + length}, Sizes{axis});
}

Values SplitAsSlices(const Site& s) {
  const int64_t axis = s.node->As<ops::Split>()->axis;
  Values parts;
  for (int64_t start = 0; const Value* part : s.node->results()) {
    if (!part->type().is_ranked() || !part->type().dim(axis).is_static()) return {};
    const int64_t length = part->type().dim(axis).value();
    parts.push_back(Piece(s[0], axis, std::exchange(start, start + length), length).value());
  }
  return parts;
}

Expr GatherAsSlices(const Site& s) {
  const int64_t axis = s.node->As<ops::Gather>()->axis;
  const Tensor* indices = s[1].value()->constant();
  if (!indices || indices->num_elements() == 0 || !s[0].dims()[axis].is_static()) return {};
  const int64_t size = s[0].dims()[axis].value();
  // Starts and lengths.
  std::vector<std::pair<int64_t, int64_t>> runs;
  for (int64_t index : indices->ToInts()) {
    if (index < -size || index >= size) return {};
    index += index < 0 ? size : 0;
    if (runs.empty() || runs.back().first + runs.back().second != index) runs.emplace_back(index, 0);
    ++runs.back().second;
  }
  if (std::ssize(runs) > kMostPieces) return {};
  std::vector<Expr> pieces;
  pieces.reserve(runs.size());
  for (const auto& [start, length] : runs) pieces.push_back(Piece(s[0], axis, start, length));
  const Expr joined = pieces.size() == 1 ? pieces[0] : Concatenate(pieces, axis);
  return indices->rank() == 1 ? joined : AsResult(s, joined);
}

// How often the operand is in the result along each axis.
std::optional<Sizes> RepeatsOf(const Site& s) {
  if (!s.result_type().is_ranked()) return std::nullopt;
  Dims repeats = s.result_type().dims();
  for (int back = 1; back <= s[0].rank(); ++back) {
    Dim& count = repeats.end()[-back];
    count =
        count == s[0].dims().end()[-back] ? 1 : DivideExactly(count, s[0].dims().end()[-back]).value_or(Dim::Unknown());
  }
  return ToSizes(repeats);
}

Expr InResultRank(const Site& s) { return s[0].Unsqueezed(AllAxes(s.result_type().rank() - s[0].rank())); }

Expr RepeatsAsConcats(const Site& s) {
  const std::optional<Sizes> repeats = RepeatsOf(s);
  if (!repeats || std::ranges::any_of(*repeats, [](int64_t count) { return count < 1 || count > kMostPieces; }))
    return {};
  Expr x = InResultRank(s);
  for (int64_t axis = 0; axis < std::ssize(*repeats); ++axis) {
    if ((*repeats)[axis] > 1) x = Concatenate(std::vector<Expr>((*repeats)[axis], x), axis);
  }
  return x;
}

Expr ExpandAsProduct(const Site& s) {
  const std::optional<Sizes> repeats = RepeatsOf(s);
  return repeats && s[0].dtype() != DType::kBool ? s[0] * s[0].Filled(s[0].Operand(*repeats), 1) : Expr();
}

// The left factor as one matrix, if the right one is a matrix.
Expr RowsOf(const Site& s) {
  if (s[1].rank() != 2 || s[0].rank() < 1 || !IsFloat(s[0].dtype())) return {};
  return s[0].rank() == 2 ? s[0]
                          : InDims(s[0], {Product({s[0].dims().begin(), s[0].dims().end() - 1}), s[0].dims().back()});
}

Expr MatMulAsGemm(const Site& s) {
  const Expr rows = RowsOf(s);
  if (!rows) return {};
  const Expr product = rows.Apply(ops::Gemm{}, s[1]);
  return s[0].rank() == 2 ? product : AsResult(s, product);
}

Expr MatMulAsConv(const Site& s) {
  const Expr rows = RowsOf(s);
  if (!rows || !s[1].value()->constant()) return {};
  return AsResult(s, rows.Unsqueezed({2, 3}).Apply(ops::Conv{}, s[1].Apply(ops::Transpose{}).Unsqueezed({2, 3})));
}

template <typename Pool>
Expr AsOneWindow(const Site& s) {
  const std::optional<Sizes> window = ToSizes({s[0].dims().begin() + 2, s[0].dims().end()});
  Pool pool;
  pool.window.kernel_shape = window.value_or(Sizes{});
  return window ? s[0].Apply(pool) : Expr();
}

// The number of elements that go into each result, if it is static and not 0.
std::optional<int64_t> CountReduced(const Site& s, const std::optional<ops::Reduction>& reduction) {
  const Dim count = reduction && IsFloat(s[0].dtype()) ? Product(Permute(s[0].dims(), reduction->axes)) : Dim(0);
  return count.is_static() && count != 0 ? std::optional(count.value()) : std::nullopt;
}

Expr MeanAsPool(const Site& s) {
  const std::optional<ops::Reduction> reduction = ops::ResolveReduction(*s.node);
  if (!CountReduced(s, reduction) || reduction->axes.empty()) return {};
  const int64_t first = reduction->axes.front();
  if (reduction->axes != AxesFrom(first, s[0].rank())) return {};
  const auto middle = s[0].dims().begin() + first;
  const Expr image =
      first == 2 ? s[0]
                 : InDims(s[0], {Product({s[0].dims().begin(), middle}), 1, 1, Product({middle, s[0].dims().end()})});
  return image ? AsResult(s, image.Apply(ops::GlobalAveragePool{})) : Expr();
}

}  // namespace

Forms LayerForms() {
  return {
      FormOf({"Flatten", "Squeeze", "Unsqueeze"}, [](const Site& s) { return AsResult(s, s[0]); }),
      {{"Split"}, SplitAsSlices},
      FormOf({"Gather"}, GatherAsSlices),
      FormOf({"Expand"},
             [](const Site& s) { return RepeatsOf(s) ? InResultRank(s).Apply(ops::Tile{}, *RepeatsOf(s)) : Expr(); }),
      FormOf({"Expand", "Tile"}, RepeatsAsConcats),
      FormOf({"Expand"}, ExpandAsProduct),
      FormOf({"MatMul"}, MatMulAsGemm),
      FormOf({"MatMul"}, MatMulAsConv),
      FormOf({"GlobalAveragePool"}, AsOneWindow<ops::AveragePool>),
      FormOf({"GlobalAveragePool"}, [](const Site& s) { return s[0].Mean(AxesFrom(2, s[0].rank())); }),
      FormOf({"GlobalMaxPool"}, AsOneWindow<ops::MaxPool>),
      FormOf({"ReduceMean"},
             [](const Site& s) {
               const std::optional<ops::Reduction> reduction = ops::ResolveReduction(*s.node);
               const std::optional<int64_t> count = CountReduced(s, reduction);
               return count ? (s[0] / static_cast<double>(*count)).Sum(reduction->axes, reduction->keepdims) : Expr();
             }),
      FormOf({"ReduceMean"}, MeanAsPool),
      FormOf({"ReduceSum"},
             [](const Site& s) {
               const std::optional<ops::Reduction> reduction = ops::ResolveReduction(*s.node);
               const std::optional<int64_t> count = CountReduced(s, reduction);
               return count ? s[0].Mean(reduction->axes, reduction->keepdims) * static_cast<double>(*count) : Expr();
             }),
  };
}

}  // namespace graphopt::targets
