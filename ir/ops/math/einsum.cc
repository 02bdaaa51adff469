#include "graphopt/ir/ops/einsum.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "graphopt/ir/builder.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/common/reals.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/common/wide.h"
#include "ir/ops/math/einsum_equation.h"

namespace graphopt::ops {
namespace {

constexpr std::string_view kEllipsis = "...";

absl::StatusOr<Labels> ParseTerm(std::string_view term, int64_t ellipsis_rank) {
  Labels labels;
  for (size_t at = 0; at < term.size(); ++at) {
    if (at == term.find(kEllipsis)) {
      for (int64_t label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      at += kEllipsis.size() - 1;
    } else if (absl::ascii_isalpha(term[at])) {
      labels.push_back(term[at]);
    } else {
      return Invalid(Quoted(term), " is no list of labels");
    }
  }
  return labels;
}

absl::Status AddOperand(Equation& equation, std::string_view term, const Dims& dims) {
  ABSL_ASSIGN_OR_RETURN(const Labels letters, ParseTerm(term, 0));
  ABSL_ASSIGN_OR_RETURN(Labels labels, ParseTerm(term, std::ssize(dims) - std::ssize(letters)));
  if (labels.size() != dims.size()) return Invalid(Quoted(term), " does not label the axes of ", ToString(dims));
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    Dim& dim = equation.dims.try_emplace(labels[axis], 1).first->second;
    ABSL_ASSIGN_OR_RETURN(const Dims both, BroadcastDims({dim}, {dims[axis]}));
    dim = both[0];
  }
  equation.operands.push_back(std::move(labels));
  return absl::OkStatus();
}

int64_t PositionOf(const Labels& labels, int64_t label) { return std::ranges::find(labels, label) - labels.begin(); }

// How far a step of each of `space` moves in a tensor. A repeated label walks a diagonal.
Sizes StridesIn(const Labels& space, const Labels& labels, const Sizes& sizes) {
  const Sizes own = BroadcastStrides(sizes, std::ssize(sizes));
  Sizes strides(space.size());
  for (size_t axis = 0; axis < labels.size(); ++axis) strides[PositionOf(space, labels[axis])] += own[axis];
  return strides;
}

template <typename Wide>
Tensor SumProducts(const EvalContext& c, const Equation& equation) {
  Labels space;
  Sizes extents;
  for (const auto& [label, dim] : equation.dims) space.push_back(label), extents.push_back(dim.value());
  std::vector<std::vector<Wide>> factors;
  std::vector<Sizes> strides;
  for (int i = 0; i < c.num_operands(); ++i) {
    factors.push_back(ToWide<Wide>(c.tensor(i)));
    strides.push_back(StridesIn(space, equation.operands[i], c.tensor(i).sizes()));
  }
  const Sizes sizes = c.result_sizes();
  strides.push_back(StridesIn(space, equation.result, sizes));
  std::vector<Wide> sums(CountBetween(sizes, 0));
  ForEachRow(extents, strides, [&](const Row& row) {
    for (int64_t step = 0; step < row.length; ++step) {
      Wide product = 1;
      for (size_t i = 0; i < factors.size(); ++i) product *= factors[i][row.offsets[i] + step * row.strides[i]];
      sums[row.offsets.back() + step * row.strides.back()] += product;
    }
  });
  return FromWide(c.result_type().dtype, sizes, sums);
}

// A value with distinct labels.
struct Term {
  Expr value;
  Labels labels;

  Sizes AxesOf(const Labels& some) const {
    Sizes axes;
    for (const int64_t label : some) axes.push_back(PositionOf(labels, label));
    return axes;
  }
  Dim DimOf(int64_t label) const { return value.dims()[PositionOf(labels, label)]; }
};

Labels Within(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int64_t label) { return !Contains(others, label); });
  return labels;
}

Labels Without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int64_t label) { return Contains(others, label); });
  return labels;
}

Sizes Joined(Sizes first, const Sizes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Sums over the labels that `order` lacks, and puts the others in that order.
Expr Arrange(const Term& term, const Labels& order) {
  const Expr sums = term.value.Sum(term.AxesOf(Without(term.labels, order)), false);
  const Sizes permutation = Term{sums, Within(term.labels, order)}.AxesOf(order);
  return std::ranges::is_sorted(permutation) ? sums : sums.Apply(Transpose{permutation});
}

// An axis of a new shape, as the product of some axes of a tensor.
struct AxisProduct {
  Expr tensor;
  Sizes axes;
};

Expr ReshapeTo(Expr x, const std::vector<AxisProduct>& shape) {
  if (!x.builder().status().ok()) return x;
  Dims dims;
  for (const auto& [tensor, axes] : shape) dims.push_back(Product(Permute(tensor.dims(), axes)));
  if (x.dims() == dims) return x;
  if (const std::optional<Sizes> sizes = ToSizes(dims))
    return x.Apply(Reshape{.allowzero = Contains(*sizes, 0)}, *sizes);
  std::vector<Expr> entries;
  for (const auto& [tensor, axes] : shape) {
    Expr& entry = entries.emplace_back(x.Operand(Sizes{1}));
    for (const int64_t axis : axes) entry = entry * tensor.Shape({axis});
  }
  return x.Apply(Reshape{.allowzero = true}, Concatenate(entries));
}

Expr AsMatrices(const Term& term, const Labels& batch, const Labels& rows, const Labels& columns) {
  std::vector<AxisProduct> shape;
  for (const int64_t axis : term.AxesOf(batch)) shape.push_back({term.value, {axis}});
  for (const Labels& merged : {rows, columns}) shape.push_back({term.value, term.AxesOf(merged)});
  return ReshapeTo(Arrange(term, Joined(Joined(batch, rows), columns)), shape);
}

// The product of two terms, summed over the labels that are not `needed`.
absl::StatusOr<Term> Contract(const Term& left, const Term& right, const Labels& needed) {
  const Labels batch = Within(Within(left.labels, right.labels), needed);
  const Labels rows = Within(Without(left.labels, right.labels), needed);
  const Labels columns = Within(Without(right.labels, left.labels), needed);
  Labels depth = Without(Within(left.labels, right.labels), needed);
  // Along an axis that one side broadcasts, the other is summed alone.
  std::erase_if(depth, [&](int64_t label) { return (left.DimOf(label) == 1) != (right.DimOf(label) == 1); });
  if (std::ranges::any_of(depth, [&](int64_t label) { return left.DimOf(label) != right.DimOf(label); }))
    return Unsupported("an axis that it sums over may be broadcast");
  const Expr matrices = AsMatrices(left, batch, rows, depth);
  const Expr product = matrices.Apply(MatMul{}, AsMatrices(right, batch, depth, columns));
  std::vector<AxisProduct> shape;
  for (const int64_t axis : AllAxes(std::ssize(batch))) shape.push_back({product, {axis}});
  for (const int64_t axis : left.AxesOf(rows)) shape.push_back({left.value, {axis}});
  for (const int64_t axis : right.AxesOf(columns)) shape.push_back({right.value, {axis}});
  const Expr result = ReshapeTo(product, shape);
  ABSL_RETURN_IF_ERROR(result.builder().status());
  return Term{result, Joined(Joined(batch, rows), columns)};
}

}  // namespace

absl::StatusOr<Equation> ParseEquation(std::string text, const std::vector<Dims>& shapes) {
  std::erase(text, ' ');
  const std::vector<std::string_view> sides = absl::StrSplit(text, absl::MaxSplits("->", 1));
  const std::vector<std::string_view> terms = absl::StrSplit(sides[0], ',');
  if (terms.size() != shapes.size()) return Invalid(Quoted(text), " is not for ", shapes.size(), " operands");
  Equation equation;
  for (size_t i = 0; i < terms.size(); ++i) ABSL_RETURN_IF_ERROR(AddOperand(equation, terms[i], shapes[i]));
  if (sides.size() == 1) {
    for (const auto& [label, dim] : equation.dims) {
      if (label < 0 || std::ranges::count(text, label) == 1) equation.result.push_back(label);
    }
    return equation;
  }
  const int64_t ellipsis_rank = equation.dims.empty() ? 0 : -equation.dims.begin()->first;
  ABSL_ASSIGN_OR_RETURN(equation.result, ParseTerm(sides[1], ellipsis_rank));
  for (const int64_t label : equation.result) {
    if (!equation.dims.contains(label) || std::ranges::count(equation.result, label) > 1) {
      return Invalid("the result of ", Quoted(text), " has a label twice, or one that no operand has");
    }
  }
  return equation;
}

absl::Status Einsum::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(c.CheckSameDType(0, c.num_operands() - 1));
  if (!IsNumeric(c.dtype(0))) return Invalid("it takes numbers, not ", Name(c.dtype(0)));
  std::vector<Dims> shapes;
  for (int i = 0; i < c.num_operands(); ++i) {
    if (!c.has(i)) return Invalid("operand ", i, " is missing");
    shapes.push_back(c.dims(i));
  }
  ABSL_ASSIGN_OR_RETURN(const Equation parsed, ParseEquation(equation, shapes));
  Dims dims;
  for (const int64_t label : parsed.result) dims.push_back(parsed.dims.at(label));
  return c.Yield(c.dtype(0), std::move(dims));
}

void Einsum::Cost(CostContext& c) const {
  std::vector<Dims> shapes(c.operands().num_operands());
  for (int i = 0; i < std::ssize(shapes); ++i) shapes[i] = c.dims(i);
  const absl::StatusOr<Equation> parsed = ParseEquation(equation, shapes);
  if (!parsed.ok()) return;
  Dims loops = {std::ssize(shapes)};
  for (const auto& [label, dim] : parsed->dims) loops.push_back(dim);
  c.AddSteps(CostContext::Extent(loops));
}

absl::Status Einsum::Evaluate(EvalContext& c) const {
  std::vector<Dims> shapes(c.num_operands());
  for (int i = 0; i < c.num_operands(); ++i) shapes[i] = ToDims(c.tensor(i).sizes());
  ABSL_ASSIGN_OR_RETURN(const Equation parsed, ParseEquation(equation, shapes));
  return c.Yield(IsFloat(c.tensor(0).dtype()) ? SumProducts<double>(c, parsed) : SumProducts<uint64_t>(c, parsed));
}

absl::StatusOr<Values> Einsum::Decompose(const Node& node, Builder& b) const {
  std::vector<Dims> shapes;
  for (const Value* operand : node.operands()) {
    if (!operand || !operand->type().is_ranked()) return Unsupported("the rank of an operand is unknown");
    shapes.push_back(operand->type().dims());
  }
  ABSL_ASSIGN_OR_RETURN(const Equation parsed, ParseEquation(equation, shapes));
  for (Labels labels : parsed.operands) {
    std::ranges::sort(labels);
    if (std::ranges::adjacent_find(labels) != labels.end()) return Unsupported("it takes a diagonal");
  }
  const auto term = [&](int i) { return Term{{b, node.operand(i)}, parsed.operands[i]}; };
  Term product = term(0);
  for (int i = 1; i < node.num_operands(); ++i) {
    Labels needed = parsed.result;
    for (int later = i + 1; later < node.num_operands(); ++later) needed = Joined(needed, parsed.operands[later]);
    ABSL_ASSIGN_OR_RETURN(product, Contract(product, term(i), needed));
  }
  return Values{Arrange(product, parsed.result).value()};
}

void RegisterEinsumOps(OpRegistry& registry) { registry.Register<Einsum>(); }

}  // namespace graphopt::ops
