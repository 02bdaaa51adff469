#include "passes/checking/tolerance.h"

#include <algorithm>
#include <cmath>

namespace graphopt {
namespace {

double LargestMagnitude(const Tensor& tensor) {
  double largest = 0;
  if (!IsFloat(tensor.dtype())) return largest;
  // The lowest number of a type stands for minus infinity in masks, and says nothing about the others.
  const double limit = tensor.dtype() == DType::kFloat16 ? 65504 : 1e30;
  for (const double value : tensor.ToDoubles()) {
    if (std::abs(value) < limit) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

}  // namespace

bool Decides(const Node& node) {
  constexpr std::string_view kSteps[] = {"Ceil",  "Floor",  "Hardmax", "Mod",
                                         "Round", "Shrink", "Sign",    "ThresholdedRelu"};
  constexpr std::string_view kReadShapes[] = {"Shape", "Size"};
  const auto is_float = [](const Value* value) { return value && IsFloat(value->type().dtype); };
  if (node.num_bodies() > 0 || std::ranges::count(kReadShapes, node.op().name()) > 0) return false;
  return std::ranges::any_of(node.operands(), is_float) &&
         (!std::ranges::all_of(node.results(), is_float) || std::ranges::count(kSteps, node.op().name()) > 0);
}

Comparison CompareAtScale(const Datum& actual, const Datum& expected, double precision) {
  // What is left when numbers of unit scale cancel.
  constexpr double kLeastScale = 1e-2;
  double scale = kLeastScale;
  if (const auto* tensor = std::get_if<Tensor>(&expected)) scale = std::max(scale, LargestMagnitude(*tensor));
  if (const auto* sequence = std::get_if<Sequence>(&expected)) {
    for (const Tensor& tensor : sequence->tensors) scale = std::max(scale, LargestMagnitude(tensor));
  }
  return Compare(actual, expected, {.relative = precision, .absolute = precision * scale});
}

double PrecisionOf(const Graph& graph) {
  double precision = 1e-4;
  Walk(graph, [&](const Node& node) {
    for (const Value* result : node.results()) {
      if (result->constant()) continue;
      if (result->type().dtype == DType::kFloat16) precision = std::max(precision, 1e-2);
      if (result->type().dtype == DType::kBfloat16) precision = std::max(precision, 5e-2);
    }
  });
  return precision;
}

NanCount CountNans(const Datum& datum) {
  NanCount count;
  const auto add = [&](const Tensor& tensor) {
    count.elements += tensor.num_elements();
    if (!IsFloat(tensor.dtype())) return;
    count.nans += std::ranges::count_if(tensor.ToDoubles(), [](double value) { return std::isnan(value); });
  };
  if (const auto* tensor = std::get_if<Tensor>(&datum)) add(*tensor);
  if (const auto* sequence = std::get_if<Sequence>(&datum)) std::ranges::for_each(sequence->tensors, add);
  return count;
}

}  // namespace graphopt
