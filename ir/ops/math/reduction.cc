#include "graphopt/ir/ops/reduction.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/graph/inference.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/resolved.h"
#include "ir/ops/common/wide.h"
#include "ir/ops/elementwise/symbolic_formulas.h"

namespace graphopt::ops {
namespace {

enum class Kind : uint8_t { kL1, kL2, kLogSum, kLogSumExp, kMax, kMean, kMin, kProd, kSum, kSumSquare };

struct Options {
  bool keepdims;
  bool noop_with_empty_axes;
};

template <typename... Ops>
std::optional<Options> OptionsOf(const Node& node) {
  std::optional<Options> options;
  const auto read = [&](const auto* op) {
    if (op) options = {op->keepdims, op->noop_with_empty_axes};
  };
  (read(node.As<Ops>()), ...);
  return options;
}

absl::StatusOr<Sizes> ReducedAxes(const Sizes& given, int64_t rank, Options options) {
  if (given.empty()) return options.noop_with_empty_axes ? Sizes{} : AllAxes(rank);
  ABSL_ASSIGN_OR_RETURN(Sizes axes, NormalizeAxes(given, rank));
  std::ranges::sort(axes);
  return axes;
}

std::optional<Sizes> GivenAxes(const InferContext& c) { return c.has(1) ? c.ints(1) : Sizes{}; }

absl::Status CheckNumeric(const InferContext& c) {
  return IsNumeric(c.dtype(0)) ? absl::OkStatus() : Invalid(c.type(0).ToString(), " cannot be reduced");
}

Dim ReduceSymbols(Kind kind, const Dims& elements) {
  if (elements.empty()) return kind == Kind::kProd ? Dim(1) : Dim::Unknown();
  return std::accumulate(elements.begin() + 1, elements.end(), elements.front(), [&](const Dim& a, const Dim& b) {
    if (kind == Kind::kSum) return a + b;
    if (kind == Kind::kProd) return a * b;
    return kind == Kind::kMax ? Dim::Max(a, b) : Dim::Min(a, b);
  });
}

absl::Status InferReduction(InferContext& c, Kind kind, Options options) {
  ABSL_RETURN_IF_ERROR(CheckNumeric(c));
  if (c.has(1) && !IsInteger(c.dtype(1))) return Invalid("the axes are ", c.type(1).ToString());
  const std::optional<Sizes> given = GivenAxes(c);
  if (!given) {
    if (options.keepdims) return c.Yield(c.dtype(0), Dims(c.rank(0), Dim::Unknown()));
    const std::optional<Dims> axes = c.contents(1);
    if (!axes || std::ssize(*axes) > c.rank(0)) return c.Yield(Type{c.dtype(0)});
    return c.Yield(c.dtype(0), Dims(c.rank(0) - axes->size(), Dim::Unknown()));
  }
  ABSL_ASSIGN_OR_RETURN(const Sizes axes, ReducedAxes(*given, c.rank(0), options));
  Type type{c.dtype(0), ReducedDims(c.dims(0), axes, options.keepdims)};
  const bool is_symbolic = kind == Kind::kMax || kind == Kind::kMin || kind == Kind::kSum || kind == Kind::kProd;
  if (is_symbolic && c.type(0).contents && Product(type.dims()) == 1) {
    type.contents = Dims{ReduceSymbols(kind, *c.type(0).contents)};
    ForgetOverflows(type);
  }
  return c.Yield(std::move(type));
}

// Calls `reduce` on each group of elements that differ only along `axes`.
template <typename Wide, typename Result>
std::vector<Result> ReduceGroups(const EvalContext& c, const Sizes& axes,
                                 absl::FunctionRef<Result(const std::vector<Wide>&)> reduce) {
  std::vector<Result> results(*CountElements(c.result_sizes()));
  if (results.empty()) return results;
  Sizes order = AllAxes(c.tensor(0).rank());
  std::erase_if(order, [&](int64_t axis) { return Contains(axes, axis); });
  order.insert(order.end(), axes.begin(), axes.end());
  const Tensor rows = Transposed(c.tensor(0), order);
  std::vector<Wide> group(rows.num_elements() / results.size());
  const size_t group_bytes = group.size() * ElementSize(rows.dtype());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!group.empty()) LoadElements(rows.dtype(), &rows.bytes()[i * group_bytes], 1, std::ssize(group), group.data());
    results[i] = reduce(group);
  }
  return results;
}

// The least or the greatest value of `dtype`.
template <typename Wide>
Wide Extreme(DType dtype, bool greatest) {
  if constexpr (std::is_floating_point_v<Wide>) {
    return greatest ? HUGE_VAL : -HUGE_VAL;
  } else {
    if (dtype == DType::kBool) return greatest ? 1 : 0;
    const Wide largest = std::numeric_limits<Wide>::max() >> (64 - BitWidth(dtype));
    return greatest ? largest : std::is_signed_v<Wide> ? ~largest : 0;
  }
}

template <typename Wide>
Wide Reduce(Kind kind, DType dtype, const std::vector<Wide>& group) {
  const auto fold = [&](Wide start, auto step) { return std::accumulate(group.begin(), group.end(), start, step); };
  switch (kind) {
    case Kind::kMax:
      return fold(Extreme<Wide>(dtype, false), Larger<Wide>);
    case Kind::kMin:
      return fold(Extreme<Wide>(dtype, true), Smaller<Wide>);
    case Kind::kProd:
      return fold(1, WrappingMul<Wide>);
    case Kind::kL1:
      return fold(0, [](Wide sum, Wide x) { return WrappingAdd(sum, x > 0 ? x : WrappingMul(x, Wide(-1))); });
    case Kind::kSumSquare:
      return fold(0, [](Wide sum, Wide x) { return WrappingAdd(sum, WrappingMul(x, x)); });
    case Kind::kMean:
      // ONNX leaves the mean of nothing undefined. This is ONNX Runtime's.
      if (group.empty()) return 0;
      return fold(0, WrappingAdd<Wide>) / static_cast<Wide>(group.size());
    default:
      return group.size() == 1 ? group[0] : fold(0, WrappingAdd<Wide>);
  }
}

// The reductions that integers take a detour through reals for.
double ReduceReals(Kind kind, const std::vector<double>& group) {
  if (kind == Kind::kL2) return std::sqrt(Reduce(Kind::kSumSquare, DType::kFloat64, group));
  if (kind == Kind::kLogSum) return std::log(Reduce(Kind::kSum, DType::kFloat64, group));
  const double largest = Reduce(Kind::kMax, DType::kFloat64, group);
  if (!std::isfinite(largest)) return largest;
  double sum = 0;
  for (const double x : group) sum += std::exp(x - largest);
  return largest + std::log(sum);
}

absl::Status EvaluateReduction(EvalContext& c, Kind kind, Options options) {
  ABSL_ASSIGN_OR_RETURN(const Sizes axes,
                        ReducedAxes(c.has(1) ? c.tensor(1).ToInts() : Sizes{}, c.tensor(0).rank(), options));
  if (kind == Kind::kL2 || kind == Kind::kLogSum || kind == Kind::kLogSumExp) {
    return c.YieldDoubles(
        ReduceGroups<double, double>(c, axes, [&](const auto& group) { return ReduceReals(kind, group); }));
  }
  const DType dtype = c.tensor(0).dtype();
  return WithWideType(dtype, [&]<typename Wide>(Wide) {
    const auto reduce = [&](const std::vector<Wide>& group) { return Reduce(kind, dtype, group); };
    return c.Yield(FromWide(dtype, c.result_sizes(), ReduceGroups<Wide, Wide>(c, axes, reduce)));
  });
}

absl::Status InferPosition(InferContext& c, int64_t axis, bool keepdims) {
  ABSL_RETURN_IF_ERROR(CheckNumeric(c));
  ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
  return c.Yield(DType::kInt64, ReducedDims(c.dims(0), {axis}, keepdims));
}

absl::Status EvaluatePosition(EvalContext& c, int64_t axis, bool of_largest, bool select_last) {
  if (c.tensor(0).size(axis) == 0 && !Contains(c.result_sizes(), 0)) return Invalid("axis ", axis, " is empty");
  return WithWideType(c.tensor(0).dtype(), [&]<typename Wide>(Wide) {
    const auto beats = [&](Wide a, Wide b) {
      return !std::isnan(b) && (std::isnan(a) || (of_largest ? a > b : a < b));
    };
    return c.YieldInts(ReduceGroups<Wide, int64_t>(c, {axis}, [&](const std::vector<Wide>& group) {
      int64_t best = 0;
      for (int64_t i = 1; i < std::ssize(group); ++i) {
        if (select_last ? !beats(group[best], group[i]) : beats(group[i], group[best])) best = i;
      }
      return best;
    }));
  });
}

}  // namespace

#define GRAPHOPT_REDUCTION(Name)                                                  \
  absl::Status Reduce##Name::Infer(InferContext& c) const {                       \
    return InferReduction(c, Kind::k##Name, {keepdims, noop_with_empty_axes});    \
  }                                                                               \
  absl::Status Reduce##Name::Evaluate(EvalContext& c) const {                     \
    return EvaluateReduction(c, Kind::k##Name, {keepdims, noop_with_empty_axes}); \
  }
GRAPHOPT_REDUCTION(L1)
GRAPHOPT_REDUCTION(L2)
GRAPHOPT_REDUCTION(LogSum)
GRAPHOPT_REDUCTION(LogSumExp)
GRAPHOPT_REDUCTION(Max)
GRAPHOPT_REDUCTION(Mean)
GRAPHOPT_REDUCTION(Min)
GRAPHOPT_REDUCTION(Prod)
GRAPHOPT_REDUCTION(Sum)
GRAPHOPT_REDUCTION(SumSquare)
#undef GRAPHOPT_REDUCTION

std::optional<Reduction> ResolveReduction(const Node& node) {
  const std::optional<Options> options = OptionsOf<ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax,
                                                   ReduceMean, ReduceMin, ReduceProd, ReduceSum, ReduceSumSquare>(node);
  if (!options || !node.operand(0) || !node.operand(0)->type().is_ranked()) return std::nullopt;
  const std::optional<Sizes> given = GivenAxes(ContextOf(node));
  if (!given) return std::nullopt;
  const absl::StatusOr<Sizes> axes = ReducedAxes(*given, node.operand(0)->type().rank(), *options);
  return axes.ok() ? std::optional(Reduction{*axes, options->keepdims}) : std::nullopt;
}

void ArgMax::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }
absl::Status ArgMax::Infer(InferContext& c) const { return InferPosition(c, axis, keepdims); }
absl::Status ArgMax::Evaluate(EvalContext& c) const { return EvaluatePosition(c, axis, true, select_last_index); }

void ArgMin::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }
absl::Status ArgMin::Infer(InferContext& c) const { return InferPosition(c, axis, keepdims); }
absl::Status ArgMin::Evaluate(EvalContext& c) const { return EvaluatePosition(c, axis, false, select_last_index); }

void RegisterReductionOps(OpRegistry& registry) {
  registry.Register<ArgMax, ArgMin, ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin,
                    ReduceProd, ReduceSum, ReduceSumSquare>();
}

}  // namespace graphopt::ops
