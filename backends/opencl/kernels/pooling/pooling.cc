// Pooling over windows and its gradients, with channels last.
#include <algorithm>

#include "backends/opencl/codegen/lanes.h"
#include "backends/opencl/kernels/kernels.h"
#include "graphopt/ir/ops/training.h"
#include "ir/ops/images/sliding_window.h"

namespace graphopt::opencl {
namespace {

constexpr int kMaxRank = 3;

// What a pooling and its gradient have in common.
struct Pooling {
  explicit Pooling(const Node& node)
      : is_gradient(node.Is<ops::MaxPoolGrad, ops::AveragePoolGrad>()),
        images(node.operand(is_gradient ? 1 : 0)),
        pooled(is_gradient ? node.operand(0) : node.result()),
        channels(TypicalSizes(images)[1]) {
    Attributes attributes = node.op().attributes();
    FieldVisitor f = FieldVisitor::Assigning(attributes);
    window.Fields(f), f("count_include_pad", counts_padding), f("p", power);
    window.FillDefaults(images->type().rank() - 2);
    if (node.Is<ops::MaxPool, ops::MaxPoolGrad>()) kind = "MAXIMUM";
    if (node.Is<ops::AveragePool, ops::AveragePoolGrad>()) kind = "AVERAGE";
    const auto* average =
        node.Is<ops::AveragePoolGrad>() ? &node.As<ops::AveragePoolGrad>()->pool : node.As<ops::AveragePool>();
    counts_overhang = average && average->counts_overhang();
  }

  bool is_gradient;
  const Value* images;
  const Value* pooled;
  int64_t channels;
  std::string_view kind = "NORM";
  ops::Windowing window;
  bool counts_padding = false;
  bool counts_overhang = false;
  int64_t power = 1;
};

// The Axis structs of window.cl.
Tables WindowTables(const Node& node) {
  const Pooling pooling(node);
  const ops::Windowing& window = pooling.window;
  const Sizes sizes = ops::Spatial(SizesOf(pooling.images));
  const Sizes places = ops::Spatial(SizesOf(pooling.pooled));
  const Sizes pads =
      ops::PoolPads(window, sizes, pooling.kind == "AVERAGE" ? ops::SamePads::kCoverGaps : ops::SamePads::kIgnoreGaps);
  Sizes axes;
  for (int i = window.rank(); i < kMaxRank; ++i) axes.insert(axes.end(), {1, 1, 1, 1, 1, 0, 0, 1});
  for (int i = 0; i < window.rank(); ++i) {
    const int64_t counted_after = pooling.counts_overhang ? window.extent(i) : pads[i + window.rank()];
    axes.insert(axes.end(),
                {sizes[i], places[i], window.kernel_shape[i], window.strides[i], window.dilations[i], pads[i],
                 pooling.counts_padding ? -pads[i] : 0, sizes[i] + (pooling.counts_padding ? counted_after : 0)});
  }
  return {{"window", axes}};
}

bool GivesPositions(const Node& node) { return node.num_results() > 1 && node.result(1)->num_uses() > 0; }

absl::Status SupportsPooling(const Node& node) {
  if (Pooling(node).window.rank() > kMaxRank) return Unsupported("it has more than three spatial axes");
  if (GivesPositions(node) && node.As<ops::MaxPool>()->storage_order) return Unsupported("its positions are by column");
  // The kernels multiply and add these in ints.
  const ops::Windowing window = Pooling(node).window;
  for (const Sizes* list : {&window.kernel_shape, &window.strides, &window.dilations, &window.pads}) {
    if (std::ranges::any_of(*list, [](int64_t number) { return number > 1 << 14; })) {
      return Unsupported("its window is too large");
    }
  }
  return NeedsFloat(node);
}

NodeLayouts PoolingLayouts(const Node& node) {
  const Layout layout = ChannelsLast(node.result()->type().rank());
  NodeLayouts layouts{std::vector(node.num_operands(), layout), std::vector(node.num_results(), layout)};
  if (node.Is<ops::AveragePoolGrad>()) layouts.operands[1] = node.operand(1)->layout();
  return layouts;
}

// With `finds_pixels`, the scratch memory gets the pixel of each maximum.
void LaunchPool(const Pooling& pooling, bool finds_pixels, KernelBuilder& builder) {
  const int64_t places = CountOf(pooling.pooled) / pooling.channels;
  if (finds_pixels) builder.NeedScratch(CountOf(pooling.pooled) * int64_t{sizeof(int32_t)});
  builder.Launch(
      LaneProgram("pool.cl", builder.limits()).Define("KIND", pooling.kind).Define("FINDS_PIXELS", int{finds_pixels}),
      "pool", RunGrid(builder, places, pooling.channels),
      {Operand{pooling.is_gradient ? 1 : 0}, pooling.is_gradient ? Argument(Null()) : Result{},
       finds_pixels ? Argument(Scratch{}) : Null(), places, pooling.channels, builder.table(0),
       static_cast<float>(pooling.power)});
}

void CompilePooling(const Node& node, KernelBuilder& builder) {
  const Pooling pooling(node);
  LaunchPool(pooling, GivesPositions(node), builder);
  if (!GivesPositions(node)) return;
  const int64_t count = CountOf(pooling.pooled);
  const int64_t pixels = *CountElements(ops::Spatial(SizesOf(pooling.images)));
  builder.Launch(Program("pool_positions.cl"), "pool_positions", builder.Flat(count),
                 {Scratch{}, Result{1}, count, pooling.channels, pixels});
}

void CompileGradient(const Node& node, KernelBuilder& builder) {
  const Pooling pooling(node);
  const bool is_maximum = node.Is<ops::MaxPoolGrad>();
  if (is_maximum) LaunchPool(pooling, true, builder);
  const int64_t pixels = CountOf(pooling.images) / pooling.channels;
  builder.Describe("pool_grad");
  builder.Launch(
      LaneProgram("pool_grad.cl", builder.limits()).Define("KIND", pooling.kind), "pool_grad",
      RunGrid(builder, pixels, pooling.channels),
      {Operand{0}, is_maximum ? Argument(Scratch{}) : Null(), Result{}, pixels, pooling.channels, builder.table(0)});
  // The images have been read by the time that the second kernel writes.
  if (is_maximum) builder.MayOverwrite(1);
}

}  // namespace

KernelFamily PoolingKernels() {
  return {
      {Ops<ops::MaxPool, ops::AveragePool>(), SupportsPooling, PoolingLayouts, CompilePooling, WindowTables},
      {{OpNamed("LpPool")}, SupportsPooling, PoolingLayouts, CompilePooling, WindowTables},
      {Ops<ops::MaxPoolGrad, ops::AveragePoolGrad>(), SupportsPooling, PoolingLayouts, CompileGradient, WindowTables}};
}

}  // namespace graphopt::opencl
