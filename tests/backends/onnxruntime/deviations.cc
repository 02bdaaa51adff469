#include "tests/backends/onnxruntime/deviations.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/pooling.h"
#include "graphopt/ir/ops/resize.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/axes.h"
#include "ir/types/float_limits.h"
#include "tests/fuzz/oracle.h"
#include "tests/fuzz/stepping.h"

namespace graphopt::testing {
namespace {

struct Deviation {
  std::string_view reason;
  std::vector<std::string_view> ops;
  // Of an element of an operand.
  bool (*is_provoked_by)(double element, DType dtype);
};

bool IsNan(double element, DType /*dtype*/) { return std::isnan(element); }
bool IsFloat16Nan(double element, DType dtype) { return dtype == DType::kFloat16 && std::isnan(element); }
bool IsMinusInfinity(double element, DType /*dtype*/) { return element == -HUGE_VAL; }
bool IsNonFinite(double element, DType /*dtype*/) { return !std::isfinite(element); }
bool IsMinusZero(double element, DType /*dtype*/) { return element == 0 && std::signbit(element); }
bool HasNoSquare(double element, DType dtype) {
  const double limit = std::sqrt(LargestFinite(dtype == DType::kFloat16 ? DType::kFloat32 : dtype)) / 64;
  return std::isnormal(element) && (std::abs(element) > limit || std::abs(element) < 1 / limit);
}
bool HasNoExponential(double element, DType dtype) { return dtype == DType::kFloat64 && element > 709; }

constexpr std::string_view kLooseConcat =
    "its Concat takes an empty part that does not fit, and leaves that part of the result unwritten";

// Whether ONNX Runtime would take the other sizes from the first part, which adds nothing, and not from the rest.
bool IsLooseConcat(const Value* value, const Datum& result, absl::Span<const Datum> parts) {
  const auto* concat = value->ProducedBy<ops::Concat>();
  if (!concat || std::get<Tensor>(result).num_elements() > 0) return false;
  return WithoutAxis(std::get<Tensor>(result).sizes(), concat->axis) !=
         WithoutAxis(std::get<Tensor>(parts[0]).sizes(), concat->axis);
}

// Those that show in a node's result.
std::optional<std::string_view> DeviationIn(const Value* value, const Datum& datum, absl::Span<const Datum> operands) {
  const auto* result = std::get_if<Tensor>(&datum);
  if (!result || operands.empty()) return std::nullopt;
  if (IsLooseConcat(value, datum, operands)) return kLooseConcat;
  const auto* resize = value->ProducedBy<ops::Resize>();
  if (resize && resize->mode != ops::Resize::Mode::kNearest && IsInteger(result->dtype())) {
    return "its Resize of integers truncates a float32 sum that falls just short of a whole number";
  }
  if (value->producer()->Is<ops::MaxPool, ops::AveragePool>() && result->size(0) == 0 &&
      Contains({result->sizes().begin() + 2, result->sizes().end()}, 0)) {
    return "its pool of an empty image in an empty batch has one place";
  }
  const auto is_beyond_doubles = [](double element) { return std::abs(element) >= 0x1p53; };
  if (value->ProducedBy<ops::Pow>() && IsInteger(result->dtype()) &&
      std::ranges::any_of(result->ToDoubles(), is_beyond_doubles)) {
    return "it takes a power of integers through a double";
  }
  const auto is_infinite = [](double element) { return std::isinf(element); };
  if (result->dtype() == DType::kFloat16 && std::ranges::any_of(result->ToDoubles(), is_infinite)) {
    return "it computes float16 in float32, whose range is larger";
  }
  return std::nullopt;
}

bool HasCeilMode(const Graph& graph) {
  bool found = false;
  Walk(graph, [&](const Node& node) {
    found |= (node.Is<ops::MaxPool>() && node.As<ops::MaxPool>()->ceil_mode) ||
             (node.Is<ops::AveragePool>() && node.As<ops::AveragePool>()->ceil_mode);
  });
  return found;
}

const std::vector<Deviation>& Deviations() {
  static const std::vector<Deviation> kAll = {
      {"whether its maximum sees a NaN depends on where that lies", {"MaxPool", "ReduceMax", "ArgMax"}, IsNan},
      {"its MaxPool starts from the lowest finite float", {"MaxPool"}, IsMinusInfinity},
      {"its squares leave the range inside an op whose result is in range", {"ReduceL2"}, HasNoSquare},
      {"its Resize multiplies a NaN or an infinity by a weight of 0", {"Resize", "Upsample"}, IsNonFinite},
      {"its Where turns -0 into 0", {"Where"}, IsMinusZero},
      {"its Sign of NaN is 0 in float16 alone", {"Sign"}, IsFloat16Nan},
      {"its Softplus of float64 overflows in the exponential", {"Softplus"}, HasNoExponential},
  };
  return kAll;
}

}  // namespace

std::optional<std::string_view> FindDeviation(const Graph& graph, absl::Span<const Datum> inputs) {
  std::optional<std::string_view> found;
  const auto look = [&](const Value* value, Datum& datum, absl::Span<const Datum> operands) {
    if (!found) found = DeviationIn(value, datum, operands);
    for (const auto& [reason, ops, is_provoked_by] : Deviations()) {
      if (found || operands.empty() || std::ranges::count(ops, value->producer()->op().name()) == 0) continue;
      for (const Datum& operand : operands) {
        const auto* data = std::get_if<Tensor>(&operand);
        const auto provokes = [&](double element) { return is_provoked_by(element, data->dtype()); };
        if (data && IsFloat(data->dtype()) && std::ranges::any_of(data->ToDoubles(), provokes)) found = reason;
      }
    }
    return absl::OkStatus();
  };
  fuzz::InterpretWith(graph, inputs, look).IgnoreError();
  return found;
}

std::optional<std::string_view> ExplainRefusal(const absl::Status& failure, const Model& model,
                                               absl::Span<const Datum> inputs) {
  const Graph& original = *model.graph;
  if (absl::StrContains(failure.message(), "re-use buffer") && model.opset < 11) {
    return "before opset 11 it infers wrong sizes for Slice and If, and shares buffers by them";
  }
  // It checks the sizes of all parts but empty ones.
  if (absl::StrContains(failure.message(), "cannot be joined") && !Interpret(original, inputs).ok()) {
    return kLooseConcat;
  }
  if (absl::StrContains(failure.message(), "Size of X.shape[axis:] must be at least 1")) {
    return "its normalizations refuse an empty axis";
  }
  if (absl::StrContains(failure.message(), "[ShapeInferenceError] Incompatible dimensions") && HasCeilMode(original)) {
    return "its shape inference counts a pool's window that its kernel does not, and refuses the sizes after it";
  }
  if (absl::StrContains(failure.message(), "Product cannot be 0") && fuzz::HasForbiddenTarget(original, inputs)) {
    return "it runs a Reshape that ONNX forbids, but only while the target is no constant";
  }
  return std::nullopt;
}

}  // namespace graphopt::testing
