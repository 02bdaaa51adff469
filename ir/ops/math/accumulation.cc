// Running sums and products, and the determinant.
#include <algorithm>
#include <cmath>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/wide.h"
#include "ir/ops/math/cumulative.h"

namespace graphopt::ops {
namespace {

// The logarithm of the running sum of exponentials.
struct LogCumSumExp {
  static constexpr OpInfo kInfo{"LogCumSumExp", 1};
  int64_t axis = 0;

  void Fields(FieldVisitor& f) { f("axis", axis); }
  void Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

  absl::Status Infer(InferContext& c) const {
    if (!IsFloat(c.dtype(0))) return Invalid("it takes floats, not ", Name(c.dtype(0)));
    ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
    return c.Yield(c.dtype(0), c.dims(0));
  }

  absl::Status Evaluate(EvalContext& c) const {
    std::vector<double> values = c.tensor(0).ToDoubles();
    const AroundAxis view(c.tensor(0).sizes(), axis);
    for (int64_t line = 0; line < view.outer * view.inner; ++line) {
      double total = -HUGE_VAL;
      for (int64_t i = 0; i < view.length; ++i) {
        double& value = values[view.Offset(line / view.inner, i, line % view.inner)];
        const double larger = Larger(total, value);
        total = std::isfinite(larger) ? larger + std::log1p(std::exp(Smaller(total, value) - larger)) : larger;
        value = total;
      }
    }
    return c.YieldDoubles(values);
  }
};

// Gaussian elimination with partial pivoting, in place.
double Determinant(double* matrix, int64_t size) {
  const auto row = [&](int64_t index) { return matrix + index * size; };
  double determinant = 1;
  for (int64_t column = 0; column < size; ++column) {
    int64_t pivot = column;
    for (int64_t i = column + 1; i < size; ++i) {
      if (SortsBefore(std::abs(row(pivot)[column]), std::abs(row(i)[column]))) pivot = i;
    }
    if (pivot != column) std::swap_ranges(row(pivot), row(pivot + 1), row(column));
    determinant *= pivot != column ? -row(column)[column] : row(column)[column];
    if (row(column)[column] == 0) break;
    for (int64_t i = column + 1; i < size; ++i) {
      const double factor = row(i)[column] / row(column)[column];
      for (int64_t j = column + 1; j < size; ++j) row(i)[j] -= factor * row(column)[j];
    }
  }
  return determinant;
}

struct Det {
  static constexpr OpInfo kInfo{"Det", 1};

  absl::Status Infer(InferContext& c) const {
    const Type& x = c.type(0);
    if (!IsFloat(x.dtype) || x.rank() < 2 || x.dim(-1).Equals(x.dim(-2)) == Answer::kNo) {
      return Invalid("it needs square matrices of floats, not ", x.ToString());
    }
    return c.Yield(x.dtype, Dims(x.dims().begin(), x.dims().end() - 2));
  }

  absl::Status Evaluate(EvalContext& c) const {
    std::vector<double> matrices = c.tensor(0).ToDoubles();
    const int64_t size = c.tensor(0).size(-1);
    std::vector<double> results(*CountElements(c.result_sizes()));
    for (int64_t i = 0; i < std::ssize(results); ++i) results[i] = Determinant(matrices.data() + i * size * size, size);
    return c.YieldDoubles(results);
  }

  void Cost(CostContext& c) const { c.AddSteps(CostContext::Extent(c.dims(0)) * CostContext::Extent(c.dims(0, -1))); }
};

}  // namespace

template <bool kIsProduct>
absl::Status Cumulative<kIsProduct>::Infer(InferContext& c) const {
  if (!IsNumeric(c.dtype(0)) || !IsInteger(c.dtype(1)) || Product(c.dims(1)).Equals(1) == Answer::kNo) {
    return Invalid("it needs numbers and one axis, not ", c.type(0).ToString(), " and ", c.type(1).ToString());
  }
  ABSL_RETURN_IF_ERROR(NormalizeAxes(c.ints(1).value_or(Sizes{}), c.rank(0)).status());
  return c.Yield(c.dtype(0), c.dims(0));
}

template <bool kIsProduct>
absl::Status Cumulative<kIsProduct>::Evaluate(EvalContext& c) const {
  const Tensor& data = c.tensor(0);
  if (data.num_elements() == 0) return c.Yield(data);
  const AroundAxis view(data.sizes(), NormalizeAxes(c.tensor(1).ToInts(), data.rank())->front());
  return WithWideType(data.dtype(), [&]<typename Wide>(Wide) {
    std::vector<Wide> values = ToWide<Wide>(data);
    for (int64_t line = 0; line < view.outer * view.inner; ++line) {
      Wide total = kIsProduct ? 1 : 0;
      for (int64_t i = 0; i < view.length; ++i) {
        Wide& value = values[view.Offset(line / view.inner, reverse ? view.length - 1 - i : i, line % view.inner)];
        const Wide before = std::exchange(total, kIsProduct ? WrappingMul(total, value) : WrappingAdd(total, value));
        value = exclusive ? before : total;
      }
    }
    return c.Yield(FromWide(data.dtype(), data.sizes(), values));
  });
}

template struct Cumulative<false>;
template struct Cumulative<true>;

void RegisterAccumulationOps(OpRegistry& registry) { registry.Register<CumSum, CumProd, Det, LogCumSumExp>(); }

}  // namespace graphopt::ops
