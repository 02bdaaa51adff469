#include "passes/quantize/probe.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "graphopt/ir/op_context.h"
#include "ir/types/numeric.h"
#include "passes/quantize/layers.h"

namespace graphopt::quantize {
namespace {

// Hands its operand to a visitor. Unlike a further output, it works in a body too, and holds nothing to the run's end.
struct Tap {
  static constexpr OpInfo kInfo{"Tap", 1, kNondeterministic | kAnyOperands, "graphopt"};
  int64_t number = 0;
  std::shared_ptr<const Probe::Visitor> visitor;

  void Fields(FieldVisitor& f) { f("number", number); }
  absl::Status Infer(InferContext& c) const { return c.Yield({c.dtype(0), c.type(0).shape}); }
  absl::Status Evaluate(EvalContext& c) const {
    if (!*visitor) return c.Yield(c.datum(0));
    ABSL_ASSIGN_OR_RETURN(Tensor next, (*visitor)(static_cast<int>(number), c.tensor(0)));
    return c.Yield(std::move(next));
  }
};

}  // namespace

absl::StatusOr<Probe> Probe::Compile(const Model& model, const ModelCompiler& compile) {
  Probe probe;
  Model tapped = model.Clone();
  const Anatomy anatomy(*tapped.graph);
  for (Value* value : anatomy.watched) {
    Graph& graph = *anatomy.mutable_graphs.at(&value->graph());
    ABSL_ASSIGN_OR_RETURN(Node* const tap, graph.Insert({Tap{anatomy.watch_numbers.at(value), probe.visitor_}, {value}},
                                                        value->producer() ? value->producer()->next() : graph.first()));
    graph.ReplaceAllUses(value, tap->result());
    graph.SetOperand(*tap, 0, value);
  }
  ABSL_ASSIGN_OR_RETURN(probe.run_, compile(tapped));
  return probe;
}

absl::StatusOr<std::vector<Datum>> Probe::Run(const std::vector<Datum>& inputs, Visitor visitor) const {
  *visitor_ = std::move(visitor);
  absl::StatusOr<std::vector<Datum>> outputs = run_(inputs);
  *visitor_ = nullptr;
  return outputs;
}

// The floats count, or if there are none, all numbers.
ErrorMeter::ErrorMeter(const Graph& graph) {
  for (const auto counts : {IsFloat, IsNumeric}) {
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const Type& type = graph.outputs()[i]->type();
      if (type.is_tensor() && counts(type.dtype) && !absl::StartsWith(graph.output_names()[i], "present"))
        outputs_.push_back({i});
    }
    if (!outputs_.empty()) return;
  }
}

std::vector<Datum> ErrorMeter::Counted(std::vector<Datum> outputs) const {
  std::vector<Datum> counted(outputs.size());
  for (const Output& output : outputs_) counted[output.index] = std::move(outputs[output.index]);
  return counted;
}

void ErrorMeter::Add(const std::vector<Datum>& actual, const std::vector<Datum>& expected) {
  for (auto& [index, squared_error, square] : outputs_) {
    const auto &got = std::get<Tensor>(actual[index]), &wanted = std::get<Tensor>(expected[index]);
    const std::vector<double> right = wanted.ToDoubles();
    // A result of another shape is wrong altogether.
    const std::vector<double> given =
        got.sizes() == wanted.sizes() ? got.ToDoubles() : std::vector<double>(right.size());
    for (size_t i = 0; i < right.size(); ++i) {
      if (!std::isfinite(right[i])) continue;
      const double error = std::isfinite(given[i]) ? given[i] - right[i] : HUGE_VAL;
      squared_error += error * error;
      square += right[i] * right[i];
    }
  }
}

double ErrorMeter::error() const {
  double worst = 0;
  for (const Output& output : outputs_) {
    if (output.squared_error > 0) worst = std::max(worst, std::sqrt(output.squared_error / output.square));
  }
  return worst;
}

}  // namespace graphopt::quantize
