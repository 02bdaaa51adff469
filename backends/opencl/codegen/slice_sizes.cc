#include "backends/opencl/codegen/slice_sizes.h"

#include <algorithm>

#include "backends/opencl/kernels/kernels.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/lowering/layouts.h"
#include "graphopt/passes/edit.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/strided.h"
#include "lowering/layout/loops.h"
#include "lowering/layout/reordering.h"

namespace graphopt::opencl {
namespace {

constexpr std::string_view kName = "fold-slice-sizes";

bool HasTables(const Node& node) {
  const KernelRow* row = Kernels().Find(node);
  return row && row->tables && HasKernel(node).ok();
}

Tables TablesOf(const Node& node) { return HasTables(node) ? Kernels().Find(node)->tables(node) : Tables{}; }

// No slice size depends on the size of the outermost axis.
bool IsStaticButForBatch(const Value& value) {
  if (!value.type().is_ranked() || value.type().rank() == 0) return false;
  const Sizes order = AxisOrder(value);
  return std::all_of(order.begin() + 1, order.end(), [&](int64_t axis) { return value.type().dim(axis).is_static(); });
}

absl::Status VerifyTables(const Node& node, const std::vector<Sizes>& held) {
  const auto* sum = node.As<OclBatchedReduceAdd>();
  for (const Value* operand : node.operands()) {
    if (operand && !operand->type().is_static() && !(sum && sum->any_batch && IsStaticButForBatch(*operand)))
      return Invalid("its operand is no longer static: ", operand->type().ToString());
  }
  const Tables current = TablesOf(node);
  if (current.size() != held.size()) {
    return Invalid("it is stale: it holds ", held.size(), " tables, but its shapes give ", current.size());
  }
  for (size_t i = 0; i < held.size(); ++i) {
    if (held[i] == current[i].values) continue;
    return Invalid("its ", current[i].name, " are stale: it holds ", ToString(held[i]), ", but its shapes give ",
                   ToString(current[i].values));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> MakeReduceAdd(Graph& graph, PassManager& manager, Node& sum) {
  const auto [axes, keepdims] = *ReductionOf(sum);
  const bool any_batch = !sum.operand(0)->type().is_static();
  Edit edit(manager, graph, &sum, kName);
  Values operands = {sum.operand(0)};
  for (const Table& table : SliceSizes(*sum.operand(0), axes, any_batch)) {
    operands.push_back(edit.builder().Constant(table.ToTensor()));
    graph.SetName(operands.back(), std::string(table.name));
  }
  Value* result = edit.builder().Add(OclBatchedReduceAdd{axes, keepdims, any_batch}, std::move(operands));
  graph.SetLayout(result, sum.result()->layout());
  return edit.Commit({{sum.result(), result}});
}

absl::StatusOr<bool> FoldSliceSizes(Graph& graph, PassManager& manager) {
  bool changed = false;
  for (Node& node : graph.nodes()) {
    // A constant is reordered before it is uploaded.
    if (graph.is_body() || (node.Is<Reorder>() && node.operand(0)->constant())) continue;
    if (node.Is<OclBatchedReduceAdd>() || node.op().kernel() || !HasTables(node)) continue;
    if (node.Is<ops::ReduceSum>() && (HasKnownSizes(node) || IsStaticButForBatch(*node.operand(0)))) {
      ABSL_ASSIGN_OR_RETURN(const bool replaced, MakeReduceAdd(graph, manager, node));
      changed |= replaced;
    } else if (!HasKnownSizes(node)) {
      graph.SetKernel(node, OclStridedBySize{});
      changed = true;
    } else if (Tables tables = TablesOf(node); !tables.empty()) {
      graph.SetKernel(node, OclStrided{std::move(tables)});
      changed = true;
    }
  }
  return changed;
}

}  // namespace

Tables SliceSizes(const Value& x, const Sizes& axes, bool any_batch) {
  const Sizes order = AxisOrder(x);
  Sizes sizes = TypicalSizes(&x);
  // An axis of 1 would get no loop.
  if (any_batch) sizes[order[0]] = 2;
  const Sizes strides = any_batch ? StridesOf(sizes, x.layout()) : Strides(x);
  Sizes kept, reduced;
  for (const int64_t axis : order) (Contains(axes, axis) ? reduced : kept).push_back(axis);
  const Loops results = MergeLoops(kept, sizes, {strides});
  const Loops terms = MergeLoops(reduced, sizes, {strides});
  return {{"input slice sizes", results.strides[0]},
          {"output slice sizes", RowMajorStrides(results.counts)},
          {"axis slice sizes", terms.strides[0]},
          {"term slice sizes", RowMajorStrides(terms.counts)}};
}

absl::Status OclBatchedReduceAdd::Infer(InferContext& c) const {
  for (const int64_t axis : axes) ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
  return c.Yield(c.dtype(0), ReducedDims(c.dims(0), axes, keepdims));
}

absl::Status OclBatchedReduceAdd::Verify(const Node& node) const {
  std::vector<Sizes> held;
  for (const Value* table : node.operands().subspan(1)) {
    if (!table || !table->constant()) return Invalid("its slice sizes are no constants");
    held.push_back(table->constant()->ToInts());
  }
  return VerifyTables(node, held);
}

absl::StatusOr<Values> OclBatchedReduceAdd::Decompose(const Node& node, Builder& b) const {
  return Values{b.Add(ops::ReduceSum{keepdims, /*noop_with_empty_axes=*/true}, node.operand(0), b.Ints(axes))};
}

absl::Status OclStrided::Verify(const Node& node) const {
  std::vector<Sizes> held;
  std::ranges::transform(tables, std::back_inserter(held), &Table::values);
  return VerifyTables(node, held);
}

// A stale table would make a kernel read out of bounds, so this verifies even where passes are not verified.
absl::StatusOr<std::optional<std::vector<Tensor>>> FoldedTables(const Node& node) {
  std::vector<Tensor> tensors;
  if (const auto* sum = node.As<OclBatchedReduceAdd>()) {
    ABSL_RETURN_IF_ERROR(sum->Verify(node));
    for (const Value* table : node.operands().subspan(1)) tensors.push_back(*table->constant());
  } else if (node.op().RunsOn<OclStrided>()) {
    const OclStrided& strided = *node.op().kernel()->As<OclStrided>();
    ABSL_RETURN_IF_ERROR(strided.Verify(node));
    std::ranges::transform(strided.tables, std::back_inserter(tensors), &Table::ToTensor);
  } else if (node.op().RunsOn<OclStridedBySize>()) {
    std::ranges::transform(TablesOf(node), std::back_inserter(tensors), &Table::ToTensor);
  } else {
    return std::nullopt;
  }
  return tensors;
}

Pass FoldSliceSizesPass() {
  return {std::string(kName), "Folds the slice sizes and strides that OpenCL kernels read into their nodes.",
          FoldSliceSizes};
}

}  // namespace graphopt::opencl
