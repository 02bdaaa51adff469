#include "passes/checking/compare.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "ir/types/numeric.h"

namespace graphopt {
namespace {

Comparison CompareTensors(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (actual.dtype() != expected.dtype() || actual.sizes() != expected.sizes()) {
    return {absl::StrCat("it is ", actual.type().ToString(), ", not ", expected.type().ToString()), HUGE_VAL};
  }
  if (actual == expected) return {};
  if (!IsNumeric(actual.dtype())) return {"the elements differ", HUGE_VAL};
  const DType dtype = actual.dtype();
  const double relative =
      std::max(tolerance.relative, dtype == DType::kFloat16 ? 0x1p-9 : (dtype == DType::kBfloat16 ? 0x1p-6 : 0));
  const std::vector<double> got = actual.ToDoubles();
  const std::vector<double> wanted = expected.ToDoubles();
  Comparison comparison;
  int64_t misses = 0;
  int64_t first_miss = 0;
  for (int64_t i = 0; i < std::ssize(got); ++i) {
    const bool same = IsFloat(dtype) ? got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))
                                     : actual.IntAt(i) == expected.IntAt(i);
    if (same) continue;
    const double error = std::isnan(got[i] - wanted[i]) ? HUGE_VAL : std::abs(got[i] - wanted[i]);
    comparison.largest_error = std::max(comparison.largest_error, error);
    if (IsFloat(dtype) && std::isfinite(error) && error <= tolerance.absolute + relative * std::abs(wanted[i]))
      continue;
    if (misses++ == 0) first_miss = i;
  }
  if (static_cast<double>(misses) > (IsFloat(dtype) ? tolerance.outliers : 0) * static_cast<double>(got.size())) {
    comparison.mismatch = absl::StrCat(misses, " of ", got.size(), " elements differ; element ", first_miss, " is ",
                                       got[first_miss], ", not ", wanted[first_miss]);
  }
  return comparison;
}

}  // namespace

Comparison Compare(const Datum& actual, const Datum& expected, const Tolerance& tolerance) {
  if (actual.index() != expected.index()) {
    return {absl::StrCat("it is ", TypeOf(actual).ToString(), ", not ", TypeOf(expected).ToString()), HUGE_VAL};
  }
  if (const auto* tensor = std::get_if<Tensor>(&actual))
    return CompareTensors(*tensor, std::get<Tensor>(expected), tolerance);
  if (std::holds_alternative<std::monostate>(actual)) return {};
  const std::vector<Tensor>& got = std::get<Sequence>(actual).tensors;
  const std::vector<Tensor>& wanted = std::get<Sequence>(expected).tensors;
  if (got.size() != wanted.size())
    return {absl::StrCat("it has ", got.size(), " tensors, not ", wanted.size()), HUGE_VAL};
  Comparison total;
  for (size_t i = 0; i < got.size(); ++i) {
    const Comparison one = CompareTensors(got[i], wanted[i], tolerance);
    total.largest_error = std::max(total.largest_error, one.largest_error);
    if (total.mismatch.empty() && !one.mismatch.empty())
      total.mismatch = absl::StrCat("tensor ", i, ": ", one.mismatch);
  }
  return total;
}

}  // namespace graphopt
