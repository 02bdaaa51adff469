#include "backends/onednn/norm/integer_reductions.h"

#include "ir/ops/common/axes.h"
#include "ir/ops/common/strided.h"

namespace graphopt::onednn {
namespace {

// The rows follow the operand's memory. The result's strides are 0 along the reduced axes.
template <typename T, typename Combine>
Kernel FoldIntegers(const Node& node, T neutral, Combine combine) {
  const auto [axes, keepdims] = *ReductionOf(node);
  Sizes to = Strides(*node.result());
  for (const int64_t axis : axes) keepdims ? void(to[axis] = 0) : void(to.insert(to.begin() + axis, 0));
  const Sizes order = AxisOrder(*node.operand(0));
  const std::vector<Sizes> strides = {Permute(Strides(*node.operand(0)), order), Permute(to, order)};
  const auto run = [=, sizes = Permute(SizesOf(node.operand(0)), order),
                    count = CountOf(node.result())](const Buffers& buffers) {
    std::fill_n(buffers.result<T>(), count, neutral);
    ForEachRow(sizes, strides, [&](const Row& row) {
      for (int64_t i = 0; i < row.length; ++i) {
        T& total = buffers.result<T>()[row.offsets[1] + i * row.strides[1]];
        total = combine(total, buffers.operand<T>(0)[row.offsets[0] + i * row.strides[0]]);
      }
    });
    return absl::OkStatus();
  };
  return {"reduce-integers", run};
}

template <typename T>
Kernel FoldIntegersOf(const Node& node) {
  using Limits = std::numeric_limits<T>;
  if (node.Is<ops::ReduceMax>()) return FoldIntegers<T>(node, Limits::min(), std::ranges::max);
  if (node.Is<ops::ReduceMin>()) return FoldIntegers<T>(node, Limits::max(), std::ranges::min);
  // A sum wraps around.
  return FoldIntegers<std::make_unsigned_t<T>>(node, 0, std::plus());
}

}  // namespace

bool IsIntegerReduction(const Node& node) {
  const DType dtype = node.operand(0)->type().dtype;
  return (dtype == DType::kInt64 || dtype == DType::kInt32) &&
         node.Is<ops::ReduceSum, ops::ReduceMax, ops::ReduceMin>();
}

Kernel CompileIntegerReduction(const Node& node) {
  return node.operand(0)->type().dtype == DType::kInt64 ? FoldIntegersOf<int64_t>(node) : FoldIntegersOf<int32_t>(node);
}

}  // namespace graphopt::onednn
