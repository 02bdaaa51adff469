// The graph, the builder and the verifier.
#include "graphopt/ir/graph.h"

#include "graphopt/ir/builder.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/ir/verifier.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

constexpr std::string_view kChain = "g (float[n,3] x) => (y) { a = Neg(x)  b = Abs(a)  y = Add(a, b) }";
constexpr std::string_view kBranches = R"(g (bool c, float[2] p, float[2] q) => (y) {
  y = If(c) <then_branch = t () => (a) { a = Neg(p) }, else_branch = e () => (b) { b = Abs(q) }>
})";

Tensor Floats(const std::vector<float>& values) { return Tensor::Of({std::ssize(values)}, values); }

Tensor RunOnce(const Graph& graph, const std::vector<Datum>& inputs) {
  return std::get<Tensor>(ValueOf(Interpret(graph, inputs)).at(0));
}

TEST_CASE("uses follow every change", "[graph]") {
  const Model model = Parse(kChain);
  Graph& graph = *model.graph;
  Value* x = graph.inputs()[0];
  Value* a = graph.first()->result();
  REQUIRE(a->num_uses() == 2);
  for (const Use& use : a->uses()) CHECK(use.user().operand(use.index()) == a);
  CHECK((*graph.outputs()[0]->uses().begin()).user().is_return());

  graph.ReplaceAllUses(a, x);
  CHECK(x->num_uses() == 3);
  graph.Erase(*graph.first());
  CHECK(x->num_uses() == 2);
  graph.ReplaceAllUses(graph.outputs()[0], x);
  CHECK(graph.outputs()[0] == x);
  CHECK(graph.output_names()[0] == "y");
  CHECK(OpNames(graph) == "Abs Add");
  RequireOk(Verify(graph));
}

TEST_CASE("a node that fails inference leaves no trace", "[graph]") {
  const Model model = Parse(kChain);
  Value* x = model.graph->inputs()[0];
  CheckFails(model.graph->Insert({ops::Concat{2}, {x, x}}).status(), "axis 2 is out of range");
  CheckFails(model.graph->Insert({ops::Add{}, {x}}).status(), "operand 1 is missing");
  CHECK(x->num_uses() == 1);
  CHECK(model.graph->num_nodes() == 3);
}

TEST_CASE("an inserted op takes its normal form", "[graph]") {
  const Model model = Parse(kChain);
  Value* x = model.graph->inputs()[0];
  Builder b(*model.graph);
  const Operator joined = b.Add(ops::Concat{-1}, x, x)->producer()->op();
  CHECK(joined == Operator(ops::Concat{1}));
  CHECK(joined.Hash() == Operator(ops::Concat{1}).Hash());
  CHECK_FALSE(joined == Operator(ops::Split{1}));
  CHECK(b.Add(ops::Transpose{}, x)->ProducedBy<ops::Transpose>()->perm == Sizes{1, 0});
}

TEST_CASE("sizes without a name are told apart", "[graph]") {
  const Model model = Parse("g (float[?] p, float[?] q) => (a, b) { a = Neg(p)  b = Neg(q) }");
  const Dim& size = model.graph->inputs()[0]->type().dim(0);
  CHECK(model.graph->outputs()[0]->type().dim(0) == size);
  CHECK(model.graph->outputs()[1]->type().dim(0) != size);
}

TEST_CASE("a new input type reaches every node, in bodies too", "[graph]") {
  const Model model = Parse(kBranches);
  Graph& graph = *model.graph;
  for (const int input : {1, 2}) graph.SetInputType(input, {DType::kFloat32, Dims{5}});
  CHECK(ValueOf(graph.ReinferAll()));
  CHECK(graph.outputs()[0]->type().ToString() == "float[5]");
  CHECK(graph.first()->body(1).outputs()[0]->type().ToString() == "float[5]");
  CHECK_FALSE(ValueOf(graph.ReinferAll()));
}

TEST_CASE("a clone is independent of its original", "[graph]") {
  Model model = Parse(kBranches);
  const std::unique_ptr<Graph> clone = model.graph->Clone();
  model.graph.reset();
  RequireOk(Verify(*clone));
  CHECK(RunOnce(*clone, {Tensor::Scalar(DType::kBool, 0), Floats({1, 2}), Floats({-3, 4})}) == Floats({3, 4}));
}

TEST_CASE("repeated captures are merged", "[graph]") {
  const Model model = Parse(kBranches);
  Graph& graph = *model.graph;
  Node& branch = *graph.first();
  REQUIRE(branch.captures().size() == 2);
  CHECK_FALSE(graph.PruneCaptures(branch));
  graph.ReplaceAllUses(graph.inputs()[2], graph.inputs()[1]);
  CHECK(graph.PruneCaptures(branch));
  REQUIRE(branch.captures().size() == 1);
  CHECK(branch.body(1).inputs()[0]->captured() == graph.inputs()[1]);
  RequireOk(Verify(graph));
  CHECK(RunOnce(graph, {Tensor::Scalar(DType::kBool, 0), Floats({-1, 2}), Floats({3, 4})}) == Floats({1, 2}));
}

TEST_CASE("a random op in a body makes its node nondeterministic", "[graph]") {
  CHECK(Parse(kBranches).graph->first()->IsDeterministic());
  const Model model = Parse(R"(g (bool c, float[2] p) => (y) {
    y = If(c) <then_branch = t () => (a) { a = Neg(p) }, else_branch = e () => (b) { b = RandomNormalLike(p) }>
  })");
  CHECK_FALSE(model.graph->first()->IsDeterministic());
}

TEST_CASE("a builder keeps its first failure and can take everything back", "[builder]") {
  const Model model = Parse(kChain);
  Value* x = model.graph->inputs()[0];
  Builder b(*model.graph, model.graph->last());
  Value* bad = b.Add(ops::Transpose{{0, 0}}, b.Add(ops::Exp{}, x));
  b.Add(ops::Concat{7}, b.Add(ops::Neg{}, bad), x);
  b.ScalarLike(bad, 1);
  CheckFails(b.status(), "no order of the axes");
  b.Discard();
  CHECK(b.status().ok());
  CHECK(OpNames(*model.graph) == "Neg Abs Add");
  RequireOk(Verify(*model.graph));
}

TEST_CASE("a builder inlines a graph on other types", "[builder]") {
  Graph graph;
  Builder b(graph);
  graph.SetOutputs(b.Inline(*Parse(kChain).graph, {graph.AddInput("x", {DType::kFloat32, Dims{2}})}));
  RequireOk(b.status());
  CHECK(graph.outputs()[0]->type().ToString() == "float[2]");
  CHECK(RunOnce(graph, {Floats({-1, 2})}) == Floats({2, 0}));
}

TEST_CASE("the verifier names the node that breaks a rule", "[verifier]") {
  const Model other = Parse(kChain);
  const Model model = Parse(kChain);
  Graph& graph = *model.graph;
  SECTION("a use before its definition") {
    graph.MoveBefore(*graph.last(), graph.first());
    CheckFails(Verify(graph), R"(Add -> "y": operand 0 is not defined earlier)");
  }
  SECTION("a value of another graph") {
    graph.SetOperand(*graph.first(), 0, other.graph->inputs()[0]);
    CheckFails(Verify(graph), R"(Neg -> "a": operand 0 is not defined earlier in the same graph)");
    CheckFails(Verify(*other.graph), R"(value "x" lists 2 uses, but its graph has 1)");
  }
  SECTION("a stale type") {
    graph.SetInputType(0, {DType::kFloat32, Dims{2, 4}});
    CheckFails(Verify(graph), "result 0 has type float[n,3], but its operands give float[2,4]");
  }
  SECTION("operands that do not fit") {
    graph.SetOperand(*graph.last(), 1, graph.AddInput("z", {DType::kInt32, Dims{}}));
    CheckFails(Verify(graph), "operand 0 is float, but operand 1 is int32");
  }
  SECTION("a stale capture") {
    const Model branches = Parse(kBranches);
    branches.graph->SetInputType(1, {DType::kFloat32, Dims{3}});
    CheckFails(Verify(*branches.graph), "it captures float[3] as float[2]");
  }
}

}  // namespace
}  // namespace graphopt::testing
