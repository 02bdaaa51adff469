// Tells a wrong result from what a rewrite may change: rounding, and where an intermediate overflows.
#include <algorithm>
#include <cmath>

#include "graphopt/ir/ops/resize.h"
#include "ir/types/float_limits.h"
#include "ir/types/numeric.h"
#include "passes/checking/compare.h"
#include "tests/fuzz/dice.h"
#include "tests/fuzz/oracle.h"
#include "tests/fuzz/stepping.h"

namespace graphopt::fuzz {
namespace {

constexpr int kTrials = 128;
constexpr double kMargin = 4;
constexpr Tolerance kTolerance{1e-4, 1e-5};

// A few units in the last place.
double RoundingOf(DType dtype) {
  return BitWidth(dtype) <= 16 ? (dtype == DType::kFloat16 ? 0x1p-9 : 0x1p-6) : 0x1p-20;
}

bool DecidesSizes(const Value* value) {
  return std::ranges::any_of(
      value->uses(), [&](const Use& use) { return use.user().Is<ops::Resize>() && use.user().operand(0) != value; });
}

bool IsMadeBy(const Value* value, std::initializer_list<std::string_view> ops) {
  return value->producer() && std::ranges::count(ops, value->producer()->op().name()) > 0;
}

bool IsSum(const Value* value) {
  return IsMadeBy(value, {"AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "Gemm", "GlobalAveragePool",
                          "LayerNormalization", "MatMul", "Mean", "ReduceMean", "ReduceSum", "Resize", "Sum"});
}

// Neither the order of a sum's terms is fixed, nor which of 0 and -0 is the larger.
bool LeavesSignOfZeroOpen(const Value* value) {
  return IsSum(value) || IsMadeBy(value, {"Clip", "Max", "MaxPool", "Min", "ReduceMax", "Relu", "Sign"});
}

// The largest finite magnitude that the producer of `value` does arithmetic on.
double LargestOperand(const Value* value, absl::Span<const Datum> operands) {
  double largest = 0;
  if (operands.empty() || value->producer()->op().Has(kReshapes | kMovesFirstOperand | kMovesAllOperands)) return 0;
  for (const Datum& operand : operands) {
    const auto* tensor = std::get_if<Tensor>(&operand);
    if (!tensor || !IsFloat(tensor->dtype())) continue;
    for (const double element : tensor->ToDoubles())
      largest = std::max(largest, std::isfinite(element) ? std::abs(element) : 0);
  }
  return largest;
}

void Disturb(const Value* value, Tensor& tensor, absl::Span<const Datum> operands, Dice& dice) {
  const DType dtype = tensor.dtype();
  if (!IsFloat(dtype) || DecidesSizes(value)) return;
  const double largest = LargestFinite(dtype), near_overflow = largest / 16, operand = LargestOperand(value, operands);
  const bool may_overflow = operand > std::sqrt(largest) / 8;
  // A partial sum may overflow where the whole does not.
  // So may the squares of a normalization of float64, whose statistics ONNX defines in float32.
  const bool may_overflow_inside =
      (operand > near_overflow && IsSum(value)) || (may_overflow && IsMadeBy(value, {"ReduceL2"})) ||
      (dtype == DType::kFloat64 && operand > std::sqrt(LargestFinite(DType::kFloat32)) / 8 &&
       IsMadeBy(value, {"LayerNormalization", "RMSNormalization"}));
  // These may be computed as 1 plus a number near -1.
  const bool cancels = IsMadeBy(value, {"Gelu", "Sigmoid", "Softplus"});
  // A sum keeps the infinity of the first term that overflows. A branch may hang on all elements sharing one fate.
  const double first_to_overflow = dice.OneOf({-1.0, 1.0});
  const bool is_alike = dice.Percent(50);
  const int64_t common_fate = dice.Between(0, 3);
  std::vector<double> elements = tensor.ToDoubles();
  for (double& element : elements) {
    if (may_overflow_inside || (may_overflow && std::abs(element) > near_overflow)) {
      const double sign = IsSum(value) ? first_to_overflow : element;
      const double fates[] = {element, std::copysign(near_overflow, element), sign * HUGE_VAL, NAN};
      element = fates[is_alike ? common_fate : dice.Between(0, 3)];
    } else if (element == 0 && LeavesSignOfZeroOpen(value)) {
      element = dice.OneOf({0.0, -0.0});
    } else if (std::abs(element) != largest) {
      element *= 1 + (RoundingOf(dtype) * dice.Real(-1, 1));
      if (cancels)
        element = std::abs(element) < 0x1p-22 && dice.Percent(25) ? 0 : element + (0x1p-22 * dice.Real(-1, 1));
    }
  }
  tensor = Tensor::FromDoubles(dtype, tensor.sizes(), elements);
}

double Distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? HUGE_VAL : std::abs(a - b);
}

// The elements of `actual` that are too far from those of `expected`.
Sizes Misses(const Tensor& actual, const Tensor& expected) {
  const auto element = [](const Tensor& tensor, int64_t index) {
    const char* bytes = tensor.bytes().data() + (index * ElementSize(tensor.dtype()));
    return Tensor::Borrow(tensor.dtype(), {}, bytes);
  };
  Sizes misses;
  for (int64_t i = 0; i < actual.num_elements(); ++i) {
    if (!Compare(element(actual, i), element(expected, i), kTolerance).mismatch.empty()) misses.push_back(i);
  }
  return misses;
}

}  // namespace

std::string Disagreement(const Graph& graph, absl::Span<const Datum> inputs, absl::Span<const Datum> expected,
                         absl::Span<const Datum> actual) {
  if (actual.size() != expected.size()) return absl::StrCat("there are ", actual.size(), " outputs");
  for (size_t i = 0; i < actual.size(); ++i) {
    const std::string mismatch = Compare(actual[i], expected[i], kTolerance).mismatch;
    if (mismatch.empty()) continue;
    const auto *given = std::get_if<Tensor>(&actual[i]), *right = std::get_if<Tensor>(&expected[i]);
    if (!given || !right || given->dtype() != right->dtype() || !IsNumeric(right->dtype())) {
      return absl::StrCat("output ", i, ": ", mismatch);
    }
    // The noise is measured on the interpreter alone, whoever gave the expected results.
    const auto run = [&](Dice* dice, int percent) -> std::optional<Tensor> {
      const auto results = InterpretWith(graph, inputs, [&](const Value* value, Datum& datum, auto operands) {
        if (auto* tensor = std::get_if<Tensor>(&datum); tensor && dice && dice->Percent(percent))
          Disturb(value, *tensor, operands, *dice);
        return absl::OkStatus();
      });
      return results.ok() ? std::optional(std::get<Tensor>((*results)[i])) : std::nullopt;
    };
    const std::optional<Tensor> calm = run(nullptr, 0);
    const bool is_same_shape = given->sizes() == right->sizes();
    Sizes misses = is_same_shape ? Misses(*given, *right) : Sizes{0};
    Dice dice(i);
    for (int trial = 0; calm && trial < kTrials && !misses.empty(); ++trial) {
      // Where floats compute a size, only a trial that spares them gets to the end.
      const std::optional<Tensor> noisy = run(&dice, trial % 2 == 0 ? 100 : 30);
      if (!noisy) continue;
      // Noise may flip a branch, and so change a shape.
      if (noisy->sizes() != calm->sizes() && (noisy->sizes() == given->sizes() || noisy->sizes() == right->sizes()))
        misses.clear();
      if (!is_same_shape || noisy->sizes() != right->sizes() || calm->sizes() != right->sizes()) continue;
      std::erase_if(misses, [&](int64_t at) {
        const double noise = Distance(noisy->DoubleAt(at), calm->DoubleAt(at));
        return noise > 0 && Distance(given->DoubleAt(at), right->DoubleAt(at)) <= kMargin * noise;
      });
    }
    if (misses.empty()) continue;
    if (!is_same_shape) return absl::StrCat("output ", i, ": ", mismatch);
    return absl::StrCat("output ", i, ": ", misses.size(), " of ", right->num_elements(), " elements differ; element ",
                        misses[0], " is ", given->DoubleAt(misses[0]), ", not ", right->DoubleAt(misses[0]));
  }
  return "";
}

}  // namespace graphopt::fuzz
