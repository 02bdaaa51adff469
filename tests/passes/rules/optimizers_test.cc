#include "graphopt/ir/ops/optimizers.h"

#include <algorithm>

#include "graphopt/passes/pipelines.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

TEST_CASE("an optimizer is recognised in its own decomposition", "[optimizers]") {
  const ops::Adam unusual{.weight_decay = 0.125F, .beta1 = 0.5F, .beta2 = 0.9F, .epsilon = 0.01F};
  for (const Operator& op : std::vector<Operator>{ops::Momentum{}, ops::Momentum{0.1F, 0.5F}, ops::Adam{}, unusual,
                                                  ops::AdamW{}, ops::AdamW{unusual}}) {
    const int num_states = *ops::NumOptimizerStates(op);
    Model model;
    Graph& graph = *model.graph;
    const auto input = [&](Dims dims) {
      return graph.AddInput(absl::StrCat("x", graph.inputs().size()), {DType::kFloat32, std::move(dims)});
    };
    Values operands = {input({}), input({})};
    for (int role = 0; role < 2 + num_states; ++role) operands.insert(operands.end(), {input({3, 4}), input({})});
    Node& node = *ValueOf(graph.Insert({op, operands, 2 * (1 + num_states)}));
    Builder builder(graph);
    graph.SetOutputs(ValueOf(Decompose(node, builder)));
    graph.Erase(node);

    RequireOk(Optimize(model, {.target = Target::Backend("any")}));
    REQUIRE(OpNames(graph) == op.name());
    const Node& found = *graph.outputs().front()->producer();
    CHECK(found.op() == op);
    CHECK(std::ranges::equal(found.results(), graph.outputs()));
    CHECK(std::ranges::equal(found.operands().subspan(2), graph.inputs().subspan(2)));
    CHECK(found.operand(0) == graph.inputs()[0]);
    CHECK((found.operand(1) == graph.inputs()[1]) == !op.Is<ops::Momentum>());
  }
}

}  // namespace
}  // namespace graphopt::testing
