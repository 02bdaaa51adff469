#include "passes/checking/baseline.h"

#include <algorithm>
#include <cmath>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/interpreter.h"
#include "ir/onnx/encoding/data_set.h"

namespace graphopt {
namespace {

// A row that is masked altogether is NaN where attention is spelled out, and zeros in the standard op.
bool HasAttention(const Graph& graph) {
  bool found = false;
  Walk(graph, [&](const Node& node) { found |= node.op().name().ends_with("Attention"); });
  return found;
}

Datum WithNansOf(const Datum& actual, const Datum& expected) {
  const auto* tensor = std::get_if<Tensor>(&actual);
  if (!tensor || !IsFloat(tensor->dtype()) || !TypeOf(expected).IsSpelledLike(tensor->type())) return actual;
  std::vector<double> values = tensor->ToDoubles();
  const std::vector<double> others = std::get<Tensor>(expected).ToDoubles();
  std::ranges::transform(values, others, values.begin(), [](double a, double b) { return std::isnan(b) ? b : a; });
  return Tensor::FromDoubles(tensor->dtype(), tensor->sizes(), values);
}

void ReplaceWithConstants(Graph& graph, const std::map<const Node*, std::vector<Datum>>& drawn) {
  for (Node& node : graph.nodes()) {
    for (int i = 0; i < node.num_bodies(); ++i) ReplaceWithConstants(graph.mutable_body(node, i), drawn);
    const auto found = drawn.find(&node);
    if (found == drawn.end()) continue;
    for (Value* result : node.results()) {
      const auto* tensor = std::get_if<Tensor>(&found->second[result->index()]);
      if (tensor) graph.ReplaceAllUses(result, Builder(graph, &node).Constant(*tensor));
    }
    if (!node.is_used()) graph.Erase(node);
  }
}

}  // namespace

absl::StatusOr<Baseline> Baseline::Record(const Model& model, std::vector<Datum> inputs, Forcing forcing,
                                          Meter* meter) {
  // A rewritten model does about as much work; this only ends one that would never stop.
  constexpr double kMostSlowdown = 16;
  const std::optional<Model> forced = forcing.ApplyTo(model);
  const Graph& graph = *(forced ? *forced : model).graph;
  Meter unlimited;
  if (!meter) meter = &unlimited;
  Baseline baseline;
  baseline.precision_ = PrecisionOf(graph);
  baseline.cost_limit_ = kMostSlowdown * meter->limit;
  ABSL_ASSIGN_OR_RETURN(Transcript::Run run, baseline.transcript_.Record(graph, inputs, baseline.precision_, *meter));
  for (size_t i = 0; i < run.outputs.size(); ++i) baseline.outputs_[graph.output_names()[i]] = run.outputs[i];
  for (const Value* input : graph.inputs()) baseline.named_inputs_[input->name()] = inputs[input->index()];
  Walk(graph, [&](const Node& node) {
    if (run.drawn.contains(&node) && !CanEvaluate(node)) baseline.unknown_ops_.emplace_back(node.op(), node.Describe());
  });
  baseline.inputs_ = std::move(inputs);
  baseline.forcing_ = std::move(forcing);
  baseline.coverage_ = std::move(run.coverage);
  baseline.compared_ = std::move(run.compared);
  baseline.has_masked_row_ = run.has_masked_row;
  return baseline;
}

std::string Baseline::Mismatch(const Model& model) const {
  const absl::StatusOr<Finding> finding = Check(model);
  return finding.ok() ? finding->mismatch : absl::StrCat("the model no longer runs: ", finding.status().message());
}

absl::StatusOr<Baseline::Finding> Baseline::Check(const Model& model) const {
  const std::optional<Model> forced = forcing_.ApplyTo(model);
  const Graph& graph = *(forced ? *forced : model).graph;
  std::map<std::string, Datum> given = named_inputs_;
  std::erase_if(given,
                [&](const auto& entry) { return !std::ranges::count(graph.inputs(), entry.first, &Value::name); });
  const absl::StatusOr<std::vector<Datum>> inputs = OrderInputs(model, given);
  const double precision = std::max(precision_, PrecisionOf(graph));
  Meter meter{cost_limit_};
  absl::StatusOr<Transcript::Run> run =
      inputs.ok() ? transcript_.Replay(graph, *inputs, precision, meter) : inputs.status();
  if (absl::IsInvalidArgument(run.status())) {
    run = Transcript::Run{.mismatch = absl::StrCat("the model no longer runs: ", run.status().message())};
  }
  ABSL_RETURN_IF_ERROR(run.status());

  Finding finding{.mismatch = std::move(run->mismatch), .coverage = std::move(run->coverage)};
  const bool may_fill_nans = has_masked_row_ && HasAttention(graph);
  for (size_t i = 0; i < run->outputs.size(); ++i) {
    const std::string& name = graph.output_names()[i];
    const auto expected = outputs_.find(name);
    if (expected == outputs_.end()) return Invalid("the original model has no output ", Quoted(name));
    const Datum actual = may_fill_nans ? WithNansOf(run->outputs[i], expected->second) : run->outputs[i];
    const Comparison& comparison = finding.outputs.emplace_back(CompareAtScale(actual, expected->second, precision));
    if (finding.mismatch.empty() && !comparison.mismatch.empty()) {
      finding.mismatch = absl::StrCat("output ", Quoted(name), " changed: ", comparison.mismatch);
    }
  }
  if (!finding.mismatch.empty()) ABSL_RETURN_IF_ERROR(CheckUnknownOps(graph));
  return finding;
}

// What takes the place of an unknown op cannot agree with results that were made up for it.
absl::Status Baseline::CheckUnknownOps(const Graph& graph) const {
  std::vector<Operator> others;
  Walk(graph, [&](const Node& node) {
    if (!unknown_ops_.empty() && !CanEvaluate(node)) others.push_back(node.op());
  });
  for (const auto& [op, node] : unknown_ops_) {
    const auto found = std::ranges::find(others, op);
    if (found == others.end()) {
      return Unsupported(node, " has no kernel, so there is no telling whether what replaces it does the same");
    }
    if (op.Has(kNondeterministic)) others.erase(found);
  }
  return absl::OkStatus();
}

absl::StatusOr<Model> Baseline::Pin(const Model& model, absl::Span<const Datum> inputs) const {
  std::optional<Model> pinned = forcing_.ApplyTo(model);
  if (!pinned) pinned = model.Clone();
  bool may_draw = false;
  Walk(*model.graph, [&](const Node& node) { may_draw |= node.op().Has(kNondeterministic) || !CanEvaluate(node); });
  if (!may_draw) return *std::move(pinned);
  Meter meter{cost_limit_};
  ABSL_ASSIGN_OR_RETURN(const Transcript::Run run, transcript_.Replay(*pinned->graph, inputs, precision_, meter));
  ReplaceWithConstants(*pinned->graph, run.drawn);
  return *std::move(pinned);
}

}  // namespace graphopt
