// Attention, which never holds more scores than those of one block of keys. Heads are read through strides, so that
// splitting and transposing them is free.
#include "graphopt/ir/ops/attention.h"

#include <cmath>

#include "backends/opencl/codegen/lanes.h"
#include "backends/opencl/codegen/tiling.h"
#include "backends/opencl/kernels/kernels.h"
#include "lowering/layout/attention.h"

namespace graphopt::opencl {
namespace {

// A work-item on a CPU holds its queries and their results.
constexpr int64_t kMaxHeadSize = 256;
// Two rather than a product's four, since the left tile is as deep as the right one is wide.
constexpr int64_t kItemRows = 2;

absl::Status SupportsAttention(const Node& node) {
  ABSL_RETURN_IF_ERROR(IsPlainAttention(node));
  if (node.operand(kKeyCounts)) return Unsupported("it has key counts");
  const std::optional<int64_t> heads = node.As<ops::Attention>()->kv_num_heads;
  for (const int operand : {kKeys, kValues}) {
    if (HeadDims(node.operand(operand), heads)[3].AtMost(kMaxHeadSize) == Answer::kNo)
      return Unsupported("its heads are too large");
  }
  return absl::OkStatus();
}

NodeLayouts AttentionLayouts(const Node& node) {
  NodeLayouts layouts{.results = {HeadsSideBySide(node.result())}};
  for (const Value* operand : node.operands()) layouts.operands.push_back(operand ? operand->layout() : Layout{});
  return layouts;
}

void CompileAttention(const Node& node, KernelBuilder& builder) {
  const ops::Attention& op = *node.As<ops::Attention>();
  const Heads queries(node.operand(kQueries), op.q_num_heads);
  const Heads keys(node.operand(kKeys), op.kv_num_heads);
  const Heads values(node.operand(kValues), op.kv_num_heads);
  const Value* mask = node.operand(kMask);
  const bool may_skip = MaySkipLaterKeys(op, node);

  // The Shape of attention.cl.
  Sizes fields;
  for (const Sizes& some :
       {queries.strides, keys.strides, values.strides, MaskStrides(mask), MaskStrides(node.operand(kVisible)),
        MaskStrides(node.operand(kFill)), Heads(node.result(), op.q_num_heads).strides,
        Sizes{queries.sizes[1], queries.sizes[1] / keys.sizes[1], queries.sizes[2], keys.sizes[2], keys.sizes[3],
              values.sizes[3], op.is_causal, mask && mask->type().dtype == DType::kBool, op.is_standard(),
              op.zeroes_nan.value_or(0) != 0}}) {
    fields.insert(fields.end(), some.begin(), some.end());
  }
  const float scale = op.scale.value_or(1 / std::sqrt(static_cast<float>(keys.sizes[3])));
  const Argument shape = builder.Constant(StructOf(std::move(fields), {scale}));
  const std::vector<Argument> arguments = {
      shape,          Operand{kQueries}, Operand{kKeys}, Operand{kValues},
      Operand{kMask}, Operand{kVisible}, Operand{kFill}, may_skip ? Argument(Scratch{}) : Null(),
      Result{}};

  const int64_t width = LaneCount(builder.limits());
  const int64_t heads = queries.sizes[0] * queries.sizes[1];
  if (may_skip) {
    const int64_t count = keys.sizes[0] * keys.sizes[1] * keys.sizes[2];
    builder.NeedScratch(count);
    builder.Describe(builder.limits().is_cpu ? "attention_lanes" : "attention_tiles");
    builder.Launch(LaneProgram("attention_finite.cl", builder.limits()), "attention_finite", builder.Flat(count),
                   {shape, count, Operand{kKeys}, Operand{kValues}, Scratch{}});
  }
  if (builder.limits().is_cpu) {
    builder.Launch(LaneProgram("attention_lanes.cl", builder.limits()).Define("MAX_HEAD_SIZE", kMaxHeadSize),
                   "attention_lanes", {{CeilDiv(queries.sizes[2], width), 1, heads}}, arguments);
    return;
  }
  const int64_t side = TileSide(builder.limits(), kItemRows, width);
  builder.Launch(
      LaneProgram("attention_tiles.cl", builder.limits()).Define("SIDE", side).Define("ROWS", kItemRows),
      "attention_tiles",
      GridOfTiles(side, CeilDiv(queries.sizes[2], side * kItemRows), CeilDiv(values.sizes[3], side * width), heads),
      arguments);
}

}  // namespace

KernelFamily AttentionKernels() {
  return {{Ops<ops::Attention>(), SupportsAttention, AttentionLayouts, CompileAttention}};
}

}  // namespace graphopt::opencl
