// Ops that read or write what a tensor of indices names.
#include "graphopt/ir/ops/gather.h"

#include <algorithm>

#include "backends/opencl/codegen/lanes.h"
#include "backends/opencl/kernels/kernels.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/training/adjoints.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::opencl {
namespace {

// Where the blocks that are read or written lie in the data; see indices.cl.
struct Blocks {
  void AddAxis(int64_t size, int64_t stride) { sizes.push_back(size), strides.push_back(stride); }
  int64_t depth() const { return std::ssize(sizes) - rank; }
  Sizes bounds() const { return {sizes.begin() + rank, sizes.end()}; }

  int64_t count = 1;
  int64_t length = 1;
  int64_t rank = 0;
  Sizes sizes;
  Sizes strides;
};

Blocks BlocksAlong(const Node& node, const Value* data, int64_t axis) {
  const int64_t size = SizesOf(data)[axis];
  const int64_t inner = Strides(*data)[axis];
  const int64_t outer = CountOf(data) / size / inner;
  const int64_t indices = CountOf(node.operand(1));
  return {outer * indices, inner, 2, {indices, outer, size}, {0, size * inner, inner}};
}

Blocks BlocksOfElements(const Node& node, int64_t axis) {
  const Sizes places = SizesOf(node.operand(1));
  const Sizes strides = Strides(*node.operand(0));
  Blocks blocks{CountOf(node.operand(1)), 1, std::ssize(places)};
  for (int64_t i = blocks.rank - 1; i >= 0; --i) blocks.AddAxis(places[i], i == axis ? 0 : strides[i]);
  blocks.AddAxis(SizesOf(node.operand(0))[axis], strides[axis]);
  return blocks;
}

Blocks BlocksOfSlices(const Node& node, int64_t batch_dims) {
  const Sizes sizes = SizesOf(node.operand(0));
  const Sizes strides = RowMajorStrides(sizes);
  const int64_t depth = SizesOf(node.operand(1)).back();
  const int64_t batches = *CountElements(absl::MakeSpan(sizes).first(batch_dims));
  Blocks blocks{CountOf(node.operand(1)) / depth, strides[batch_dims + depth - 1], 2};
  blocks.AddAxis(blocks.count / batches, 0);
  blocks.AddAxis(batches, CountOf(node.operand(0)) / batches);
  for (int64_t axis = batch_dims; axis < batch_dims + depth; ++axis) blocks.AddAxis(sizes[axis], strides[axis]);
  return blocks;
}

Blocks BlocksOf(const Node& node) {
  if (const auto* op = node.As<ops::GatherElements>()) return BlocksOfElements(node, op->axis);
  if (const auto* op = node.As<ops::ScatterElements>()) return BlocksOfElements(node, op->axis);
  if (const auto* op = node.As<ops::GatherND>()) return BlocksOfSlices(node, op->batch_dims);
  if (const auto* op = node.As<ops::Gather>()) return BlocksAlong(node, node.operand(0), op->axis);
  if (const auto* op = node.As<ops::GatherGrad>()) return BlocksAlong(node, node.result(), op->axis);
  return BlocksOfSlices(node, 0);
}

Tables BlockTables(const Node& node) {
  const Blocks blocks = BlocksOf(node);
  return {{"sizes", blocks.sizes}, {"strides", blocks.strides}};
}

// Appends the INDICES_PARAMETERS of operand 1, whose elements index axes of the sizes `bounds` in turn.
std::vector<Argument> WithIndices(std::vector<Argument> arguments, const Node& node, const Sizes& bounds) {
  arguments.insert(arguments.end(), {Operand{1}, node.operand(1)->type().dtype == DType::kInt64});
  const Tensor* known = node.operand(1)->constant();
  size_t position = 0;
  const auto is_in_range = [&](int64_t index) {
    const int64_t size = bounds[position++ % bounds.size()];
    return index >= -size && index < size;
  };
  if (known && std::ranges::all_of(known->ToInts(), is_in_range)) {
    arguments.insert(arguments.end(), {Null(), 0});
  } else {
    arguments.emplace_back(Fault{bounds.size() == 1
                                     ? absl::StrCat("an index is out of range for an axis of size ", bounds[0])
                                     : absl::StrCat("an index is out of range for axes of sizes ", ToString(bounds))});
  }
  return arguments;
}

// Appends the arguments for the indices and for BLOCKS_PARAMETERS.
std::vector<Argument> WithBlocks(std::vector<Argument> arguments, const Node& node, const Blocks& blocks,
                                 const KernelBuilder& builder) {
  arguments = WithIndices(std::move(arguments), node, blocks.bounds());
  arguments.insert(arguments.end(), {blocks.rank, blocks.depth(), CountOf(node.operand(1)) / blocks.depth(),
                                     builder.table(0), builder.table(1)});
  return arguments;
}

absl::Status SupportsIndices(const Node& node) {
  const DType dtype = node.operand(1)->type().dtype;
  if (dtype != DType::kInt32 && dtype != DType::kInt64) return Unsupported("its indices are ", Name(dtype));
  return node.Is<EmbeddingBag>() ? NeedsFloat(node) : NeedsBitsType(node);
}

// The axes of the indices take the place of the data's axis in memory too.
NodeLayouts GatherLayouts(const Node& node) {
  const int64_t gathered = node.As<ops::Gather>()->axis;
  const int64_t rank = node.operand(1)->type().rank();
  Sizes order;
  for (const int64_t axis : AxisOrder(*node.operand(0))) {
    if (axis != gathered) order.push_back(axis < gathered ? axis : axis + rank - 1);
    for (int64_t i = 0; axis == gathered && i < rank; ++i) order.push_back(gathered + i);
  }
  return {{node.operand(0)->layout()}, {order}};
}

NodeLayouts GatherElementsLayouts(const Node& node) { return {{node.operand(0)->layout()}, {}}; }

void CompileGather(const Node& node, KernelBuilder& builder) {
  const Blocks blocks = BlocksOf(node);
  builder.Launch(LaneProgram("gather.cl", builder.limits()).Define("BITS", BitsType(node.result()->type().dtype)),
                 "gather", RunGrid(builder, blocks.count, blocks.length),
                 WithBlocks({Operand{0}, Result{}, blocks.count, blocks.length}, node, blocks, builder));
}

void CompileEmbeddingBag(const Node& node, KernelBuilder& builder) {
  const Sizes table = SizesOf(node.operand(0));
  const int64_t bag_size = SizesOf(node.operand(1)).back();
  const int64_t bags = CountOf(node.operand(1)) / bag_size;
  builder.Launch(LaneProgram("embedding_bag.cl", builder.limits()), "embedding_bag", RunGrid(builder, bags, table[1]),
                 WithIndices({Operand{0}, Result{}, bags, bag_size, table[0], table[1]}, node, {table[0]}));
}

ops::ScatterReduction ScatterReductionOf(const Node& node) {
  if (node.Is<ops::GatherGrad>()) return ops::ScatterReduction::kAdd;
  const auto* slices = node.As<ops::ScatterND>();
  return slices ? slices->reduction : node.As<ops::ScatterElements>()->reduction;
}

absl::Status SupportsScatter(const Node& node) {
  ABSL_RETURN_IF_ERROR(SupportsIndices(node));
  return ScatterReductionOf(node) == ops::ScatterReduction::kNone ? absl::OkStatus() : NeedsFloat(node);
}

// The gradient of a Gather is a scatter into zeros.
void CompileScatter(const Node& node, KernelBuilder& builder) {
  const bool has_data = !node.Is<ops::GatherGrad>();
  // In the order of ScatterReduction.
  constexpr std::array kCombined = {"b", "a + b", "a * b", "(a < b) || isnan(b) ? b : a",
                                    "(b < a) || isnan(b) ? b : a"};
  const DType dtype = node.result()->type().dtype;
  const Program program = LaneProgram("scatter.cl", builder.limits())
                              .Define("ELEMENT", dtype == DType::kFloat32 ? "float" : BitsType(dtype))
                              .Define("COMBINED", kCombined.at(static_cast<size_t>(ScatterReductionOf(node))));
  const Blocks blocks = BlocksOf(node);
  const int64_t count = CountOf(node.result());
  builder.Describe("scatter");
  builder.NeedScratch(blocks.count * int64_t{sizeof(int32_t)});
  builder.Launch(
      program, "scatter_prepare", builder.Flat(std::max(RunGrid(builder, 1, count).items[0], blocks.count)),
      WithBlocks({has_data ? Argument(Operand{0}) : Null(), Result{}, Scratch{}, count, blocks.count, blocks.length},
                 node, blocks, builder));

  const auto* elements = node.As<ops::ScatterElements>();
  const int64_t steps = elements ? SizesOf(node.operand(1))[elements->axis] : CountOf(node.operand(1)) / blocks.depth();
  const int64_t across = elements ? Strides(*node.operand(1))[elements->axis] : 1;
  const int64_t lines = blocks.count / steps;
  // Each owner reads all targets of its line, so there are only as many as it takes to fill a GPU.
  const int64_t wanted = builder.limits().is_cpu ? 1 : builder.limits().compute_units * 256;
  int64_t owners = 1;
  while (owners < steps && RunGrid(builder, lines * owners, blocks.length).items[0] < wanted) owners *= 2;
  builder.Launch(program, "scatter", RunGrid(builder, lines * owners, blocks.length),
                 {Operand{has_data ? 2 : 0}, Scratch{}, Result{}, lines, steps, across, owners, blocks.length});
  if (has_data) builder.MayOverwrite(0);
}

}  // namespace

KernelFamily GatherKernels() {
  return {{Ops<ops::Gather>(), SupportsIndices, GatherLayouts, CompileGather, BlockTables},
          {Ops<ops::GatherElements>(), SupportsIndices, GatherElementsLayouts, CompileGather, BlockTables},
          {Ops<ops::GatherND>(), SupportsIndices, nullptr, CompileGather, BlockTables},
          {Ops<EmbeddingBag>(), SupportsIndices, nullptr, CompileEmbeddingBag},
          {Ops<ops::ScatterElements, ops::ScatterND, ops::GatherGrad>(), SupportsScatter, nullptr, CompileScatter,
           BlockTables}};
}

}  // namespace graphopt::opencl
