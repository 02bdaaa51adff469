// Resize of up to three axes, in every mode, from the same tables of taps as the reference.
#include "backends/opencl/codegen/lanes.h"
#include "backends/opencl/kernels/kernels.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/images/resize_taps.h"

namespace graphopt::opencl {
namespace {

constexpr int64_t kMaxAxes = 3;

Sizes ResizedAxes(const std::vector<ops::ResizeTaps>& taps) {
  Sizes axes;
  for (int64_t axis = 0; axis < std::ssize(taps); ++axis) {
    if (!taps[axis].is_identity || !taps[axis].outside.empty()) axes.push_back(axis);
  }
  return axes;
}

absl::Status SupportsResize(const Node& node) {
  ABSL_RETURN_IF_ERROR(NeedsFloat(node));
  if (!HasKnownSizes(node)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::vector<ops::ResizeTaps> taps, ops::ComputeResizeTaps(node));
  return std::ssize(ResizedAxes(taps)) > kMaxAxes ? Unsupported("it resizes more than three axes") : absl::OkStatus();
}

// An item's vector runs along the axes inside the resized ones, so the channels go there if nothing else does.
NodeLayouts ResizeLayouts(const Node& node) {
  const Sizes axes = HasKnownSizes(node) ? ResizedAxes(*ops::ComputeResizeTaps(node)) : AxesAfterChannels(node);
  Sizes order = AxisOrder(*node.operand(0));
  if (order.size() > 2 && Contains(axes, order.back()) && !Contains(axes, 1)) order = ChannelsLast(std::ssize(order));
  order = WithAxesTogether(order, axes);
  return {{order}, {order}};
}

// As resize.cl reads them.
struct Filters {
  explicit Filters(const Node& node) {
    const std::vector<ops::ResizeTaps> all = *ops::ComputeResizeTaps(node);
    axes = ResizedAxes(all);
    for (int64_t i = std::ssize(axes); i < kMaxAxes; ++i) Add(1, {.indices = {0}, .weights = {1}});
    for (const int64_t axis : axes) Add(SizesOf(node.operand(0))[axis], all[axis]);
  }

  void Add(int64_t from, const ops::ResizeTaps& taps) {
    const int64_t first = std::ssize(indices);
    sizes.insert(sizes.end(), {from, taps.size(), taps.width, first});
    indices.insert(indices.end(), taps.indices.begin(), taps.indices.end());
    weights.insert(weights.end(), taps.weights.begin(), taps.weights.end());
    for (const int64_t place : taps.outside) indices[first + place * taps.width] = -1;
  }

  Sizes axes;
  Sizes sizes;
  Sizes indices;
  std::vector<double> weights;
};

Tables ResizeTables(const Node& node) {
  const Filters filters(node);
  return filters.axes.empty() ? Tables{} : Tables{{"filter sizes", filters.sizes}};
}

void CompileResize(const Node& node, KernelBuilder& builder) {
  const Filters filters(node);
  if (filters.axes.empty()) return;
  const int64_t width = Strides(*node.result())[filters.axes.back()];
  const int64_t pixels = CountOf(node.result()) / width;
  const Sizes taps = {std::ssize(filters.indices)};
  builder.Check(LieTogether(node.operand(0), filters.axes));
  builder.Launch(LaneProgram("resize.cl", builder.limits()), "resize", RunGrid(builder, pixels, width),
                 {Operand{0}, Result{}, pixels, width, builder.table(0),
                  builder.Constant(Tensor::FromInts(DType::kInt32, taps, filters.indices)),
                  builder.Constant(Tensor::FromDoubles(DType::kFloat32, taps, filters.weights)),
                  node.As<ops::Resize>()->extrapolation_value});
}

}  // namespace

KernelFamily ResizeKernels() {
  return {{Ops<ops::Resize>(), SupportsResize, ResizeLayouts, CompileResize, ResizeTables}};
}

}  // namespace graphopt::opencl
