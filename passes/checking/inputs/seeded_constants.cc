#include "passes/checking/inputs/seeded_constants.h"

#include <cmath>

#include "graphopt/ir/builder.h"
#include "passes/checking/inputs/sample_inputs.h"

namespace graphopt {

absl::Status SeedConstants(Model& model) {
  Graph& graph = *model.graph;
  for (int i = static_cast<int>(graph.inputs().size()) - 1; i >= 0; --i) {
    Value* input = graph.inputs()[i];
    const bool is_positive = input->name().starts_with("positive_");
    if (!is_positive && !input->name().starts_with("const_")) continue;
    Model alone;
    alone.graph->AddInput("x", input->type());
    ABSL_ASSIGN_OR_RETURN(const auto samples, SampleInputs(alone, {std::hash<std::string>()(input->name())}));
    Tensor constant = std::get<Tensor>(samples.front());
    if (is_positive) {
      std::vector<double> values = constant.ToDoubles();
      for (double& value : values) value = std::abs(value) + 0.25;
      constant = Tensor::FromDoubles(constant.dtype(), constant.sizes(), values);
    }
    graph.ReplaceAllUses(input, Builder(graph, graph.first()).Constant(constant));
    graph.EraseInput(i);
  }
  return graph.ReinferAll().status();
}

}  // namespace graphopt
