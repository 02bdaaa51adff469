#include "tests/testing/seeded_constants.h"

#include <cmath>

#include "graphopt/ir/builder.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {

Model ParseWithConstants(const std::string& text, int opset) {
  Model model = Parse(text, opset);
  Graph& graph = *model.graph;
  for (int i = static_cast<int>(graph.inputs().size()) - 1; i >= 0; --i) {
    Value* input = graph.inputs()[i];
    const bool positive = input->name().starts_with("positive_");
    if (!positive && !input->name().starts_with("const_")) continue;
    Model alone;
    alone.graph->AddInput("x", input->type());
    const Tensor sample = std::get<Tensor>(ValueOf(SampleInputs(alone, {std::hash<std::string>()(input->name())}))[0]);
    std::vector<double> values = sample.ToDoubles();
    for (double& value : values) value = positive ? std::abs(value) + 0.25 : value;
    const Tensor constant = Tensor::FromDoubles(sample.dtype(), sample.sizes(), values);
    graph.ReplaceAllUses(input, Builder(graph, graph.first()).Constant(constant));
    graph.EraseInput(i);
  }
  ValueOf(graph.ReinferAll());
  return model;
}

}  // namespace graphopt::testing
