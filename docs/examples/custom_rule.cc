// Builds a graph, applies a rule of its own before the default pipeline, and prints the result and the counts.
#include <iostream>

#include "graphopt/ir/onnx.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/passes/observers.h"
#include "graphopt/passes/pipelines.h"

namespace graphopt {

Rule SubtractNegation() {
  const Pattern x = Any(), y = Any();
  return {"subtract-negation", "x + -y is x - y.", Op<ops::Add>(x, Op<ops::Neg>(y)),
          [=](const Match& m, Builder& b) -> Rewrite {
            if (!IsFloat(m.type(y).dtype)) return Refuse("the operands are no floats");
            return b.Add(ops::Sub{}, m[x], m[y]);
          }};
}

absl::Status BuildAndOptimize() {
  Model model;
  const Type rows{DType::kFloat32, Dims{Dim::Symbol("batch"), 8}};
  Value* left = model.graph->AddInput("left", rows);
  Value* right = model.graph->AddInput("right", rows);
  Builder b(*model.graph);
  model.graph->SetOutputs({b.Add(ops::Add{}, b.Add(ops::Neg{}, right), left)}, {"difference"});
  ABSL_RETURN_IF_ERROR(b.status());

  Pipeline pipeline = DefaultPipeline();
  pipeline.insert(pipeline.begin(), Phase{{RewritePass("mine", "Applies my rules.", {SubtractNegation()})}});
  Statistics statistics;
  ABSL_RETURN_IF_ERROR(PassManager(model, {.observers = {&statistics}}).Run(pipeline));

  ABSL_ASSIGN_OR_RETURN(const std::string text, ModelToText(model));
  std::cout << text;
  for (const auto& [rule, count] : statistics.rewrites()) std::cout << "# " << rule << ": " << count << '\n';
  return absl::OkStatus();
}

}  // namespace graphopt

int main() {
  const absl::Status status = graphopt::BuildAndOptimize();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
