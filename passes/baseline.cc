#include "passes/baseline.h"

#include <algorithm>
#include <cmath>

#include "ir/data_set.h"
#include "ir/stepwise.h"

namespace graphopt {
namespace {

double LargestFinite(const Tensor& tensor) {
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
  if (const auto* tensor = std::get_if<Tensor>(&expected)) scale = std::max(scale, LargestFinite(*tensor));
  if (const auto* sequence = std::get_if<Sequence>(&expected)) {
    for (const Tensor& tensor : sequence->tensors) scale = std::max(scale, LargestFinite(tensor));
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

absl::StatusOr<Baseline> Baseline::Record(const Model& model, std::vector<Datum> inputs) {
  const Graph& graph = *model.graph;
  Baseline baseline;
  const auto record = [&](const Node& node, absl::Span<const Datum> operands, const std::vector<Datum>& results) {
    if (Decides(node)) baseline.decisions_.push_back({node.op(), {operands.begin(), operands.end()}, results});
  };
  ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> outputs, InterpretStepwise(graph, inputs, record));
  for (size_t i = 0; i < outputs.size(); ++i) baseline.outputs_[graph.output_names()[i]] = outputs[i];
  for (const Value* input : graph.inputs()) baseline.named_inputs_[input->name()] = inputs[input->index()];
  baseline.inputs_ = std::move(inputs);
  baseline.precision_ = PrecisionOf(graph);
  return baseline;
}

std::string Baseline::Mismatch(const Model& model) const {
  const absl::StatusOr<std::vector<Comparison>> comparisons = Check(model);
  if (!comparisons.ok()) return absl::StrCat("the model no longer runs: ", comparisons.status().message());
  for (size_t i = 0; i < comparisons->size(); ++i) {
    const std::string& mismatch = (*comparisons)[i].mismatch;
    if (!mismatch.empty()) return absl::StrCat("output ", Quoted(model.graph->output_names()[i]), ": ", mismatch);
  }
  return "";
}

absl::StatusOr<std::vector<Comparison>> Baseline::Check(const Model& model) const {
  const Graph& graph = *model.graph;
  std::map<std::string, Datum> given = named_inputs_;
  std::erase_if(given,
                [&](const auto& entry) { return !std::ranges::count(graph.inputs(), entry.first, &Value::name); });
  ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> inputs, OrderInputs(model, given));

  const double precision = std::max(precision_, PrecisionOf(graph));
  const auto match = [&](const Datum& a, const Datum& b) { return CompareAtScale(a, b, precision).mismatch.empty(); };
  // Rewrites mostly keep the order of the nodes, so the search starts after the last decision that was found.
  size_t next = 0;
  const auto repeat = [&](const Node& node, absl::Span<const Datum> operands, std::vector<Datum>& results) {
    if (!Decides(node)) return;
    for (size_t tried = 0; tried < decisions_.size(); ++tried) {
      const Decision& decision = decisions_[next++ % decisions_.size()];
      if (decision.op == node.op() && decision.results.size() == results.size() &&
          std::ranges::equal(operands, decision.operands, match)) {
        results = decision.results;
        return;
      }
    }
  };
  ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> outputs, InterpretStepwise(graph, inputs, repeat));

  std::vector<Comparison> comparisons;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto expected = outputs_.find(graph.output_names()[i]);
    if (expected == outputs_.end())
      return Invalid("the original model has no output ", Quoted(graph.output_names()[i]));
    comparisons.push_back(CompareAtScale(outputs[i], expected->second, precision));
  }
  return comparisons;
}

}  // namespace graphopt
