#include "backends/opencl/codegen/slice_sizes.h"

#include "absl/strings/str_join.h"
#include "backends/opencl/kernels/kernels.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/passes/edit.h"
#include "ir/graph/inference.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::opencl {
namespace {

constexpr std::string_view kName = "fold-slice-sizes";

// A node of `op` with the results and bodies of `like`.
Values AddLike(const Node& like, Operator op, Values operands, Builder& b) {
  NodeSpec spec{std::move(op), std::move(operands), like.num_results()};
  for (int i = 0; i < like.num_bodies(); ++i) spec.bodies.push_back(like.body(i).Clone());
  return b.AddNode(std::move(spec));
}

Tables TablesOf(const Node& node) {
  const Lowering* lowering = Kernels().Find(node);
  return lowering && lowering->tables && HasKernel(node).ok() ? lowering->tables(node) : Tables{};
}

Operator Folded(const Node& node, const Tables& tables) {
  const WithTables with{node.op(), std::ssize(tables)};
  if (node.Is<ops::ReduceSum>()) return OclBatchedReduceAdd{with};
  return node.Is<Cluster>() ? Operator(OclCluster{with}) : Operator(OclStrided{with});
}

absl::StatusOr<bool> FoldSliceSizes(Graph& graph, PassManager& manager) {
  bool changed = false;
  for (Node& node : graph.nodes()) {
    // A constant is reordered before it is uploaded.
    if (graph.is_body() || (node.Is<Reorder>() && node.operand(0)->constant())) continue;
    const Tables tables = TablesOf(node);
    if (tables.empty()) continue;
    Edit edit(manager, graph, &node, kName);
    Builder& b = edit.builder();
    Values operands(node.operands().begin(), node.operands().end());
    for (const auto& [name, values] : tables) {
      operands.push_back(b.Constant(Tensor::FromInts(DType::kInt32, {std::ssize(values)}, values)));
      graph.SetName(operands.back(), std::string(name));
    }
    const Values results = AddLike(node, Folded(node, tables), std::move(operands), b);
    Edit::Replacements replacements;
    for (Value* result : node.results()) {
      graph.SetLayout(results[result->index()], result->layout());
      if (result->num_uses() > 0) replacements.emplace_back(result, results[result->index()]);
    }
    ABSL_ASSIGN_OR_RETURN(const bool replaced, edit.Commit(std::move(replacements)));
    changed |= replaced;
  }
  return changed;
}

}  // namespace

void WithTables::Fields(FieldVisitor& f) {
  std::string name(op.name());
  f("op", name), f("num_tables", num_tables);
  if (op.def().fields) op.def().fields(op.def().copy(op.erased()).get(), f);
}

absl::Status WithTables::Infer(InferContext& c) const {
  std::vector<InferContext::Operand> operands(c.num_operands() - num_tables);
  for (int i = 0; i < std::ssize(operands); ++i) {
    if (c.has(i)) operands[i] = {&c.type(i), c.constant(i)};
  }
  InferContext original(std::move(operands), c.num_results(),
                        [&](int body, const std::vector<Type>* arguments) { return c.InferBody(body, arguments); });
  ABSL_RETURN_IF_ERROR(InferTypes(op, original).status());
  return c.YieldAll(original.results());
}

absl::StatusOr<Values> WithTables::Decompose(const Node& node, Builder& b) const {
  return AddLike(node, op, {node.operands().begin(), node.operands().end() - num_tables}, b);
}

absl::StatusOr<std::unique_ptr<Graph>> WithTables::Original(const Node& node) const {
  auto graph = std::make_unique<Graph>();
  Builder b(*graph);
  Values operands;
  for (const Value* operand : node.operands().first(node.num_operands() - num_tables)) {
    Value*& copy = operands.emplace_back();
    if (!operand) continue;
    if (!operand->type().is_static()) return Invalid("its operand is no longer static: ", operand->type().ToString());
    copy = operand->constant() ? b.Constant(*operand->constant()) : graph->AddInput(operand->name(), operand->type());
    graph->SetLayout(copy, operand->layout());
  }
  const Values results = AddLike(node, op, std::move(operands), b);
  ABSL_RETURN_IF_ERROR(b.status());
  Values used;
  for (const Value* result : node.results()) {
    graph->SetLayout(results[result->index()], result->layout());
    if (result->num_uses() > 0) used.push_back(results[result->index()]);
  }
  graph->SetOutputs(std::move(used));
  return graph;
}

absl::Status WithTables::Verify(const Node& node) const {
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> original, Original(node));
  const Tables current = TablesOf(*original->last());
  if (std::ssize(current) != num_tables) {
    return Invalid("it is stale: it holds ", num_tables, " tables, but its shapes give ", current.size());
  }
  for (size_t i = 0; i < current.size(); ++i) {
    const Tensor* held = node.operands().last(num_tables)[i]->constant();
    const auto& [name, values] = current[i];
    if (!held) return Invalid("its ", name, " are no constant");
    if (held->ToInts() == values) continue;
    return Invalid("its ", name, " are stale: it holds [", absl::StrJoin(held->ToInts(), ","),
                   "], but its shapes give [", absl::StrJoin(values, ","), "]");
  }
  return absl::OkStatus();
}

const WithTables* AsWithTables(const Node& node) {
  if (const auto* op = node.As<OclBatchedReduceAdd>()) return op;
  if (const auto* op = node.As<OclCluster>()) return op;
  return node.As<OclStrided>();
}

Pass FoldSliceSizesPass() {
  return {std::string(kName), "Makes the slice sizes and strides that OpenCL kernels read constant operands.",
          FoldSliceSizes};
}

}  // namespace graphopt::opencl
