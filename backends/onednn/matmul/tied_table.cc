#include "backends/onednn/matmul/tied_table.h"

#include "backends/onednn/algorithms.h"
#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/matmul/multiplier.h"
#include "backends/onednn/movement/index_reader.h"
#include "graphopt/ir/ops/gather.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::onednn {
namespace {

// A row of the table is a column of a panel.
Kernel CompileTiedGather(const Node& node, const CompileContext& context) {
  const Tensor& table = *node.operand(0)->constant();
  const int64_t rows = table.size(0), depth = table.size(1), width = PanelColumns();
  const Tensor panels = PackMatrix(table, 1, depth, depth, rows, context, 1,
                                   MayNarrow(table.num_elements()) ? Narrowing::kIfExact : Narrowing::kNever);
  const IndexReader reader(node, {rows});
  const int threads = ThreadsFor(reader.count() * depth * width * ElementSize(panels.dtype()), context.threads);
  const auto run = [=, lanes = VectorLanes()](const Buffers& buffers) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const int64_t* indices, reader.Read(buffers));
    ParallelFor(threads, reader.count(), [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t column = indices[i] % width, first = indices[i] - column;
        const char* top =
            static_cast<const char*>(panels.data()) + (first * depth + column) * ElementSize(panels.dtype());
        ReadColumn(top, panels.dtype(), RoundUp(std::min(width, rows - first), lanes), depth,
                   buffers.result() + i * depth);
      }
    });
    return absl::OkStatus();
  };
  return {.implementation = "gather from panels", .run = run, .scratch_bytes = reader.scratch_bytes(), .unread = {0}};
}

}  // namespace

absl::Status GathersFromTiedTable(const Node& node) {
  const Value* table = node.operand(0);
  const auto packs = [](const Use& use) {
    return use.index() == kWeights && use.user().Is<FusedMatMul>() && use.user().As<FusedMatMul>()->transposes_weights;
  };
  const bool is_tied =
      table->constant() && node.As<ops::Gather>()->axis == 0 && std::ranges::any_of(table->uses(), packs);
  return is_tied ? NeedsFloat(node) : Unsupported("no product packs the rows of its table");
}

KernelFamily TiedTableKernels() {
  return {{Ops<ops::Gather>(), NeedsFloat, nullptr, CompileTiedGather, false, kOpId<Panels>}};
}

}  // namespace graphopt::onednn
