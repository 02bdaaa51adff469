#include "lowering/runtime/bodies.h"

#include "graphopt/ir/builder.h"
#include "graphopt/ir/op_context.h"
#include "ir/graph/inference.h"
#include "lowering/fusion/fused_ops.h"
#include "lowering/placement/transfers.h"

namespace graphopt {
namespace {

struct CompiledBody {
  static constexpr OpInfo kInfo{"CompiledBody", 0, kAnyOperands | kNondeterministic, "graphopt"};
  std::shared_ptr<const Graph> graph;
  BodyRunner runner;

  // A loop without trips asks what the body would give for the arguments that it has.
  absl::Status Infer(InferContext& c) const {
    const std::unique_ptr<Graph> typed = graph->Clone();
    for (int i = 0; i < c.num_operands(); ++i) typed->SetInputType(i, c.type(i));
    return c.YieldAll(TypesOf(typed->ReinferAll().ok() ? typed->outputs() : graph->outputs()));
  }
  absl::Status Evaluate(EvalContext& c) const {
    return runner.run({c.num_operands() == 0 ? nullptr : &c.datum(0), static_cast<size_t>(c.num_operands())},
                      c.results());
  }
};

// The inputs and outputs of a graph that is dumped need names of their own.
absl::StatusOr<std::unique_ptr<Graph>> Finish(std::unique_ptr<Graph> graph, Values outputs, const Builder& builder) {
  ABSL_RETURN_IF_ERROR(builder.status());
  std::vector<std::string> names;
  while (names.size() < outputs.size()) names.push_back(absl::StrCat("result#", names.size()));
  graph->SetOutputs(std::move(outputs), std::move(names));
  return graph;
}

// An input for each of `values`, and the values that stand for them: a constant keeps its tensor.
Values AddInputsFor(absl::Span<Value* const> values, Graph& graph, Builder& builder) {
  Values arguments;
  for (const Value* value : values) {
    Value* input =
        graph.AddInput(absl::StrCat(value ? value->name() : "", "#", arguments.size()), value ? value->type() : Type{});
    const Tensor* constant = value ? ConstantOf(value) : nullptr;
    arguments.push_back(constant ? builder.Constant(*constant) : (value ? input : nullptr));
  }
  return arguments;
}

absl::StatusOr<std::unique_ptr<Graph>> Detach(const Graph& body) {
  auto graph = std::make_unique<Graph>();
  Builder builder(*graph);
  Values outputs = builder.Inline(body, AddInputsFor(body.inputs(), *graph, builder));
  return Finish(std::move(graph), std::move(outputs), builder);
}

}  // namespace

void CompileBodies(Graph& graph, absl::FunctionRef<BodyRunner(std::shared_ptr<const Graph>)> compile) {
  for (Node& node : graph.nodes()) {
    for (int i = 0; i < node.num_bodies() && !node.Is<Cluster>(); ++i) {
      Graph& body = graph.mutable_body(node, i);
      absl::StatusOr<std::unique_ptr<Graph>> detached = Detach(body);
      // A body that cannot be typed fails on the interpreter too, but only if it is ever run.
      if (!detached.ok()) continue;
      const int num_results = static_cast<int>(body.outputs().size());
      body.SetOutputs({});
      while (body.last()) body.Erase(*body.last());
      CompiledBody op{*std::move(detached)};
      op.runner = compile(op.graph);
      body.SetOutputs(Builder(body).AddNode({op, {body.inputs().begin(), body.inputs().end()}, num_results}));
    }
  }
}

void AnticipateBranches(const Node& node, absl::Span<const Datum> captures) {
  // A smaller one is planned in a millisecond, and is often there for other shapes than these.
  constexpr int64_t kFewestNodes = 32;
  for (int i = 0; i < node.num_bodies(); ++i) {
    const CompiledBody* body = node.body(i).first() ? node.body(i).first()->As<CompiledBody>() : nullptr;
    if (body && body->graph->num_nodes() >= kFewestNodes) body->runner.anticipate(captures);
  }
}

absl::StatusOr<std::unique_ptr<Graph>> Isolate(const Node& node) {
  auto graph = std::make_unique<Graph>();
  Builder builder(*graph);
  Values outputs = builder.Copy(node, AddInputsFor(node.operands(), *graph, builder));
  return Finish(std::move(graph), std::move(outputs), builder);
}

}  // namespace graphopt
