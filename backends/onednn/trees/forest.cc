// Ensembles of trees.
#include "ir/ops/classical/forest.h"

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"

namespace graphopt::onednn {
namespace {

absl::Status SupportsForest(const Node& node) {
  const auto is_constant = [](const Value* table) { return table->constant() != nullptr; };
  return std::ranges::all_of(node.operands().subspan(1), is_constant) ? absl::OkStatus()
                                                                      : Unsupported("its trees are computed");
}

template <typename T>
absl::StatusOr<Kernel> CompileTrees(const Node& node, const CompileContext& context) {
  // A walk down one tree takes about as long as moving this many bytes.
  constexpr int64_t kBytesPerWalk = 128;
  const ops::Forest& op = *node.As<ops::Forest>();
  const auto read = context.weights.Once("trees", [&] {
    std::vector<Tensor> tables;
    for (const Value* table : node.operands().subspan(1)) tables.push_back(*table->constant());
    return ops::Trees<T>::Read(op, tables);
  });
  ABSL_RETURN_IF_ERROR(read->status());
  const int64_t rows = SizesOf(node.operand(0))[0], features = SizesOf(node.operand(0))[1];
  ABSL_RETURN_IF_ERROR((*read)->CheckFeatures(features));
  const int threads = ThreadsFor(rows * (*read)->num_trees() * kBytesPerWalk, context.threads);
  const auto run = [=, targets = op.targets](const Buffers& buffers) {
    ParallelFor(threads, rows, [&](int64_t begin, int64_t end, int /*thread*/) {
      (*read)->Predict(buffers.operand<T>(0) + begin * features, end - begin, features,
                       buffers.result<T>() + begin * targets);
    });
    return absl::OkStatus();
  };
  return Kernel{.implementation = "trees in step", .run = run, .unread = {1, 2, 3, 4, 5, 6}};
}

absl::StatusOr<Kernel> CompileForest(const Node& node, const CompileContext& context) {
  return node.result()->type().dtype == DType::kFloat32 ? CompileTrees<float>(node, context)
                                                        : CompileTrees<double>(node, context);
}

}  // namespace

KernelFamily ForestKernels() { return {{Ops<ops::Forest>(), SupportsForest, nullptr, CompileForest, true}}; }

}  // namespace graphopt::onednn
