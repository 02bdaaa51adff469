// Ops on the statistics of channels, with channels last. BatchNormalization itself decomposes into elementwise ops.
#include <algorithm>
#include <cmath>

#include "backends/opencl/codegen/lanes.h"
#include "backends/opencl/kernels/kernels.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/training.h"

namespace graphopt::opencl {
namespace {

// As pieces.cl has it. Both stages have about as many terms to add, which keeps their rounding errors small.
struct Cut {
  explicit Cut(const Node& node) {
    const Sizes sizes = SizesOf(node.operand(0));
    images = node.Is<ops::ChannelMoments, ops::BatchNormalizationGrad>() ? 1 : sizes[0];
    channels = sizes.size() > 1 ? sizes[1] : 1;
    pixels = CountOf(node.operand(0)) / images / channels;
    piece_pixels = std::max<int64_t>(static_cast<int64_t>(std::sqrt(pixels)) / 4, 16);
    pieces = (pixels - 1) / piece_pixels + 1;
  }

  int64_t scratch_floats() const { return 2 * images * (pieces + 1) * channels; }

  int64_t images;
  int64_t pixels;
  int64_t channels;
  int64_t pieces;
  int64_t piece_pixels;
};

Tables CutTables(const Node& node) {
  const Cut cut(node);
  return {{"pieces", {cut.images, cut.pixels, cut.channels, cut.pieces, cut.piece_pixels}}};
}

absl::Status SupportsCut(const Node& node) {
  return HasKnownSizes(node) && Cut(node).scratch_floats() > INT32_MAX ? Unsupported("it has too many channels")
                                                                       : NeedsOnlyFloats(node);
}

// Vectors with an element for each channel have only one layout.
NodeLayouts ImageLayouts(const Node& node) {
  NodeLayouts layouts;
  for (const Value* operand : node.operands()) layouts.operands.push_back(ChannelsLast(operand->type().rank()));
  for (const Value* result : node.results()) layouts.results.push_back(ChannelsLast(result->type().rank()));
  return layouts;
}

// Over each group of `width` channels.
void LaunchMoments(const Cut& cut, int64_t width, const Argument& means, const Argument& variances,
                   KernelBuilder& builder) {
  const Team team(builder.limits(), cut.pieces * width);
  const Program program = team.ProgramOf("moments.cl");
  builder.NeedScratch(cut.scratch_floats() * int64_t{sizeof(float)});
  builder.Launch(program, "moments_of_pieces", RunGrid(builder, cut.images * cut.pieces, cut.channels),
                 {Operand{0}, Scratch{}, builder.table(0)});
  builder.Launch(program, "moments_of_groups", team.GridOver(cut.images * cut.channels / width),
                 {Scratch{}, means, variances, builder.table(0), width});
}

void CompileMoments(const Node& node, KernelBuilder& builder) {
  builder.Describe("moments");
  LaunchMoments(Cut(node), 1, Result{0}, Result{1}, builder);
}

void CompileGroups(const Node& node, KernelBuilder& builder) {
  const Cut cut(node);
  const auto* grouped = node.As<ops::GroupNormalization>();
  builder.Describe("normalize_groups");
  LaunchMoments(cut, grouped ? cut.channels / grouped->num_groups : 1, Null(), Null(), builder);
  builder.Launch(Team(builder.limits(), 1).ProgramOf("normalize_groups.cl"), "normalize_groups",
                 RunGrid(builder, cut.images * cut.pixels, cut.channels),
                 {Operand{0}, Operand{1}, Operand{2}, Scratch{}, Result{}, builder.table(0),
                  grouped ? grouped->epsilon : node.As<ops::InstanceNormalization>()->epsilon});
  builder.MayOverwrite(0);
}

absl::Status SupportsGradient(const Node& node) {
  return node.num_results() == 3 ? SupportsCut(node) : Unsupported("it lacks a result");
}

void CompileGradient(const Node& node, KernelBuilder& builder) {
  const Operand dy{0}, x{1}, scale{2}, means{3}, variances{4};
  const Result dx{0}, dscale{1}, dbias{2};
  const Cut cut(node);
  const Team team(builder.limits(), cut.pieces);
  const Program program = team.ProgramOf("batch_normalization_grad.cl");
  builder.Describe("batch_normalization_grad");
  builder.NeedScratch(cut.scratch_floats() * int64_t{sizeof(float)});
  builder.Launch(program, "gradient_of_pieces", RunGrid(builder, cut.pieces, cut.channels),
                 {dy, x, means, Scratch{}, builder.table(0)});
  builder.Launch(
      program, "gradient_of_channels", team.GridOver(cut.channels),
      {Scratch{}, scale, variances, dscale, dbias, builder.table(0), node.As<ops::BatchNormalizationGrad>()->epsilon});
  builder.Launch(program, "gradient_of_pixels", RunGrid(builder, cut.pixels, cut.channels),
                 {dy, x, means, dbias, Scratch{}, dx, builder.table(0)});
  builder.MayOverwrite(dy.index);
  builder.MayOverwrite(x.index);
}

void CompileLrn(const Node& node, KernelBuilder& builder) {
  const ops::LRN& op = *node.As<ops::LRN>();
  const int64_t count = CountOf(node.result());
  builder.Launch(Program("local_response.cl"), "local_response", builder.Flat(count),
                 {Operand{0}, Result{}, count, SizesOf(node.result())[1], std::min<int64_t>(op.size, INT32_MAX),
                  op.alpha / static_cast<float>(op.size), op.beta, op.bias});
}

}  // namespace

KernelFamily ImageNormalizationKernels() {
  return {
      {Ops<ops::GroupNormalization, ops::InstanceNormalization>(), SupportsCut, ImageLayouts, CompileGroups, CutTables},
      {Ops<ops::ChannelMoments>(), SupportsCut, ImageLayouts, CompileMoments, CutTables},
      {Ops<ops::BatchNormalizationGrad>(), SupportsGradient, ImageLayouts, CompileGradient, CutTables},
      {Ops<ops::LRN>(), NeedsFloat, ImageLayouts, CompileLrn}};
}

}  // namespace graphopt::opencl
