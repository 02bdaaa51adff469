// DepthToSpace and SpaceToDepth, as one copy in the layout that the image has.
#include "graphopt/ir/ops/blocks.h"

#include "backends/onednn/kernels.h"
#include "backends/onednn/strided_copy.h"

namespace graphopt::onednn {
namespace {

absl::StatusOr<Kernel> CompileBlocks(const Node& node, const Target& target) {
  const auto* to_space = node.As<ops::DepthToSpace>();
  const int64_t block = to_space ? to_space->blocksize : node.As<ops::SpaceToDepth>()->blocksize;
  const Value* deep = to_space ? node.operand(0) : node.result();
  const Value* wide = to_space ? node.result() : node.operand(0);
  const int64_t channels = SizesOf(wide)[1];
  const bool blocks_are_inner = to_space && to_space->mode == ops::DepthToSpace::Mode::kCRD;
  // The axes are batch, channel, row of blocks, column of blocks, and then the row and the column within a block.
  Sizes sizes = SizesOf(deep);
  sizes[1] = channels;
  sizes.insert(sizes.end(), {block, block});
  const Sizes d = Strides(*deep);
  const Sizes w = Strides(*wide);
  const int64_t pixel = blocks_are_inner ? d[1] : d[1] * channels;
  const Sizes in_deep = {d[0], blocks_are_inner ? d[1] * block * block : d[1], d[2], d[3], pixel * block, pixel};
  const Sizes in_wide = {w[0], w[1], w[2] * block, w[3] * block, w[2], w[3]};
  const StridedCopy copy(ElementSize(deep->type().dtype), sizes, to_space ? in_deep : in_wide,
                         to_space ? in_wide : in_deep, target.threads);
  return Kernel{"copy", [copy](const Buffers& buffers) {
                  copy(buffers.operands[0], buffers.results[0]);
                  return absl::OkStatus();
                }};
}

}  // namespace

Lowerings BlockLowerings() {
  return {{Ops<ops::DepthToSpace, ops::SpaceToDepth>(), Always, LikeFirstOperand, CompileBlocks}};
}

}  // namespace graphopt::onednn
