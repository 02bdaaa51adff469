#include "ir/ops/classical/parts.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/support/hash_map.h"
#include "ir/types/numeric.h"

namespace graphopt::ops {
namespace {

// Equal exactly for the elements that match.
Sizes CodesOfNumbers(const Tensor& tensor) {
  if (!IsFloat(tensor.dtype())) return tensor.ToInts();
  Sizes codes;
  for (const double value : tensor.ToDoubles())
    codes.push_back(std::isnan(value) ? -1 : std::bit_cast<int64_t>(value == 0 ? 0 : value));
  return codes;
}

template <typename T>
Sizes PositionsAmong(absl::Span<const T> elements, absl::Span<const T> keys) {
  HashMap<T, int64_t> positions;
  for (int64_t position = 0; const T& key : keys) positions[key] = position++;
  Sizes found;
  for (const T& element : elements) {
    const auto entry = positions.find(element);
    found.push_back(entry == positions.end() ? std::ssize(keys) : entry->second);
  }
  return found;
}

// Minimizes p' Q p over the chances p, one coordinate at a time. It stops where LIBSVM does, which these models come
// from.
std::vector<double> Couple(absl::Span<const double> wins, int64_t count) {
  constexpr int kMostSweeps = 100;
  constexpr double kTolerance = 0.005;
  std::vector<double> q(count * count), chances(count, 1.0 / static_cast<double>(count));
  for (int64_t i = 0, pair = 0; i < count; ++i) {
    for (int64_t j = i + 1; j < count; ++j) {
      const double win = wins[pair++], loss = 1 - win;
      q[i * count + i] += loss * loss, q[j * count + j] += win * win;
      q[i * count + j] = q[j * count + i] = -win * loss;
    }
  }
  const auto slope = [&](int64_t i) { return std::inner_product(chances.begin(), chances.end(), &q[i * count], 0.0); };
  const auto excess = [&](int64_t i) {
    double level = 0;
    for (int64_t j = 0; j < count; ++j) level += chances[j] * slope(j);
    return slope(i) - level;
  };
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    double worst = 0;
    for (int64_t i = 0; i < count; ++i) worst = std::max(worst, std::abs(excess(i)));
    if (worst < kTolerance / static_cast<double>(count)) break;
    for (int64_t i = 0; i < count; ++i) {
      const double step = -excess(i) / q[i * count + i];
      chances[i] += step;
      for (double& chance : chances) chance /= 1 + step;
    }
  }
  return chances;
}

}  // namespace

absl::Status FindKeys::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(c.CheckSameDType(0, 1));
  ABSL_RETURN_IF_ERROR(CheckRank(c, 1, "keys", 1));
  if (!IsNumeric(c.dtype(0)) && c.dtype(0) != DType::kString) return Invalid("it takes numbers or strings");
  return c.Yield(DType::kInt64, c.dims(0));
}

absl::Status FindKeys::Evaluate(EvalContext& c) const {
  const Tensor &x = c.tensor(0), &keys = c.tensor(1);
  const bool has_strings = x.dtype() == DType::kString;
  const Sizes found = has_strings ? PositionsAmong(x.values<std::string>(), keys.values<std::string>())
                                  : PositionsAmong<int64_t>(CodesOfNumbers(x), CodesOfNumbers(keys));
  const int64_t lost = std::ranges::find(found, keys.num_elements()) - found.begin();
  if (!must_find || lost == std::ssize(found)) return c.YieldInts(found);
  return Invalid(has_strings ? Quoted(x.values<std::string>()[lost]) : absl::StrCat(x.DoubleAt(lost)),
                 " is none of its categories");
}

absl::Status CoupleChances::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 0));
  if (classes < 2 || classes > INT16_MAX) return Invalid("there cannot be ", classes, " classes");
  ABSL_RETURN_IF_ERROR(CheckDims(c, 0, "chances", {Dim::Unknown(), classes * (classes - 1) / 2}));
  return c.Yield(c.dtype(0), {c.dims(0)[0], classes});
}

absl::Status CoupleChances::Evaluate(EvalContext& c) const {
  const std::vector<double> wins = c.tensor(0).ToDoubles();
  const size_t pairs = c.tensor(0).size(1);
  std::vector<double> chances;
  for (size_t first = 0; first < wins.size(); first += pairs)
    std::ranges::copy(Couple({&wins[first], pairs}, classes), std::back_inserter(chances));
  return c.YieldDoubles(chances);
}

void RegisterClassicalOps(OpRegistry& registry) { registry.Register<CoupleChances, FindKeys>(); }

}  // namespace graphopt::ops
