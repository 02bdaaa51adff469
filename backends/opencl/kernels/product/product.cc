#include "backends/opencl/kernels/product/product.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "backends/opencl/codegen/lanes.h"
#include "backends/opencl/codegen/scalar_code.h"
#include "backends/opencl/codegen/tiling.h"
#include "ir/ops/common/strided.h"

namespace graphopt::opencl {
namespace {

// A shorter part of the depth does not pay for its partial sums.
constexpr int64_t kMinPartDepth = 256;
constexpr int64_t kMaxPartialSums = int64_t{1} << 23;
// So much of the right factor stays in a core's second-level cache while the rows pass by.
constexpr int64_t kCachedFloats = int64_t{1} << 16;
// Work-groups for each compute unit, so that none waits long for another.
constexpr int64_t kGroupsPerUnit = 4;

// Whether float16 holds each weight exactly, and they are too many to stay in a cache.
bool PaysAsHalves(const Tensor& weights) {
  return weights.num_elements() > kCachedFloats && std::ranges::all_of(weights.values<float>(), [](float weight) {
           return static_cast<float>(static_cast<_Float16>(weight)) == weight;
         });
}

// Where every window is one element and the places follow each other evenly, they are just more images.
void MergePlacesIntoImages(ProductShape& shape) {
  while (!shape.spatial.empty()) {
    const SpatialAxis& axis = shape.spatial.front();
    const AxisStrides next = {.left = axis.stride * axis.strides.left, .result = axis.strides.result};
    const bool follows = shape.images.size == 1 || (shape.images.strides.left == axis.places * next.left &&
                                                    shape.images.strides.result == axis.places * next.result);
    if (axis.taps != 1 || axis.origin != 0 || (axis.places - 1) * axis.stride >= axis.size || !follows) return;
    shape.images = {shape.images.size * axis.places, next};
    shape.spatial.erase(shape.spatial.begin());
  }
}

class Launcher {
 public:
  Launcher(const Node& node, ProductShape shape, KernelBuilder& builder)
      : node_(node), shape_(std::move(shape)), builder_(builder), limits_(builder.limits()) {
    shape_.spatial.insert(shape_.spatial.begin(), kMaxSpatialAxes - shape_.spatial.size(), SpatialAxis{});
    // An activation that only clips needs no statements, so products with and without one share their programs.
    const scalar::Program activation = shape_.activation.ToProgram();
    if (const std::optional<scalar::Bounds> bounds = AsBounds(activation)) {
      bounds_ = *bounds;
    } else {
      activation_ = ScalarCode(activation, {"sums"}, {"sums"});
    }
    for (const SpatialAxis& axis : shape_.spatial) rows_ *= axis.places, depth_ *= axis.taps;
  }

  void Launch(const Argument& left, Result result) {
    const Tile tile = ChooseTile();
    const int64_t row_tiles = CeilDiv(rows_, tile.rows);
    const int64_t column_tiles = CeilDiv(columns_, tile.columns);
    SplitDepth(CeilDiv(row_tiles * column_tiles * std::ssize(shape_.batches), tile.per_group));
    const int64_t jobs = std::ssize(shape_.batches) * parts_;
    const Argument right = PlaceRightFactor();
    const Argument geometry = builder_.Constant(Geometry());
    if (parts_ > 1) builder_.NeedScratch((scratch_floats_ + jobs * rows_ * columns_) * int64_t{sizeof(float)});
    if (scratch_floats_ > 0) LaunchPacking(geometry);

    std::vector<Argument> arguments = {geometry,       builder_.Constant(Batches()), left,   right,
                                       Operand{kBias}, Operand{kResidual},           result, Scratch{}};
    const std::vector<Argument> shared = arguments;
    std::string_view name;
    if (shape_.columns_per_left) {
      name = "depthwise";
      builder_.Launch(ProgramOf("product_depthwise.cl").Define("VECTORS", tile.columns / width_), "product_depthwise",
                      builder_.Flat(row_tiles * column_tiles * jobs), arguments);
    } else if (limits_.is_cpu) {
      name = "panels";
      const int64_t panels = PanelsPerItem(row_tiles * jobs, column_tiles);
      arguments.push_back(builder_.Constant(
          Tensor(DType::kFloat32, {std::max<int64_t>(1, shape_.spatial.back().taps) * shape_.channels.size})));
      arguments.emplace_back(panels * tile.columns);
      builder_.Launch(ProgramOf("product_panels.cl").Define("ROWS", tile.rows), "product_panels",
                      {{row_tiles, CeilDiv(column_tiles, panels), jobs}}, arguments);
    } else {
      name = "tiles";
      const int64_t side = tile.columns / width_;
      builder_.Launch(ProgramOf("product_tiles.cl").Define("SIDE", side).Define("ROWS", tile.rows / side),
                      "product_tiles", GridOfTiles(side, row_tiles, column_tiles, jobs), arguments);
    }
    if (parts_ > 1) {
      builder_.Launch(ProgramOf("product_parts.cl"), "product_parts",
                      builder_.Flat(std::ssize(shape_.batches) * rows_ * CeilDiv(columns_, width_)), shared);
    }
    if (result.index == 0)
      builder_.Describe(
          absl::StrCat("product_", name, stores_halves_ ? " of float16" : "", parts_ > 1 ? " in parts" : ""));
  }

 private:
  struct Tile {
    int64_t rows;
    int64_t columns;
    int64_t per_group = 1;
  };

  Program ProgramOf(std::string_view file) const {
    Program program = LaneProgram(file, limits_).Define("ACTIVATION", activation_);
    return stores_halves_ ? program.Define("STORES_HALVES", 1) : program;
  }

  Tile ChooseTile() const {
    if (shape_.columns_per_left) return {1, (limits_.is_cpu ? 4 : 1) * width_, builder_.Flat(1).group[0]};
    // A CPU with vectors of 8 has only 16 of them.
    if (limits_.is_cpu) return {width_ == 8 ? 6 : 8, 2 * width_};
    const int64_t side = TileSide(limits_, 4);
    return {rows_ <= side ? side : 4 * side, side * width_};
  }

  // A long depth is split if there would be too few `groups` for the device, or if a panel would outgrow the cache.
  void SplitDepth(int64_t groups) {
    int64_t wanted = kGroupsPerUnit * limits_.compute_units / groups;
    if (limits_.is_cpu) wanted = std::max(wanted, depth_ * width_ / (2 * kCachedFloats));
    const int64_t affordable = kMaxPartialSums / (std::ssize(shape_.batches) * rows_ * columns_);
    parts_ = std::max<int64_t>(1, std::min({wanted, affordable, depth_ / kMinPartDepth}));
    part_depth_ = CeilDiv(depth_, parts_);
    if (parts_ > 1) parts_ = CeilDiv(depth_, part_depth_);
  }

  // As many as stay in the cache, and leave enough items, of which there are `items` for each span of panels.
  int64_t PanelsPerItem(int64_t items, int64_t panels) const {
    const int64_t cached = std::max<int64_t>(1, kCachedFloats / (2 * width_ * std::max<int64_t>(1, part_depth_)));
    const int64_t spans = std::max(CeilDiv(panels, cached), CeilDiv(kGroupsPerUnit * limits_.compute_units, items));
    return CeilDiv(panels, spans);
  }

  // The sizes of the steps' axes, and the right factor's strides along them.
  Sizes Steps() const { return Across(&SpatialAxis::taps, shape_.channels.size); }
  Sizes StepStrides() const { return Across(&AxisStrides::right, shape_.channels.strides.right); }

  // An int4 of geometry.cl.
  template <typename Field>
  Sizes Across(Field field, int64_t last) const {
    Sizes numbers;
    for (const SpatialAxis& axis : shape_.spatial) {
      if constexpr (std::is_invocable_v<Field, SpatialAxis>) {
        numbers.push_back(axis.*field);
      } else {
        numbers.push_back(axis.strides.*field);
      }
    }
    numbers.push_back(last);
    return numbers;
  }

  bool CanReadRightInPlace() const {
    if (depth_ != shape_.channels.size) return false;
    if (shape_.columns_per_left) return shape_.columns.strides.right == 1;
    return !limits_.is_cpu && (shape_.columns.strides.right == 1 || shape_.channels.strides.right == 1);
  }

  // Decides where the kernel finds the right factor: as it lies, or as [matrix][panel][depth][panel width]. Then the
  // batches name their packed matrices.
  Argument PlaceRightFactor() {
    const Tensor* constant = node_.operand(kWeights)->constant();
    if (depth_ == 0) return Scratch{};
    stores_halves_ = constant && !limits_.is_cpu && !shape_.columns_per_left &&
                     builder_.Once("halves", [&] { return PaysAsHalves(*constant); });
    if (!stores_halves_ && CanReadRightInPlace()) {
      right_strides_ = {shape_.channels.strides.right, shape_.columns.strides.right};
      return Operand{kWeights};
    }
    const int64_t panel_width = limits_.is_cpu && !shape_.columns_per_left ? std::min(2 * width_, columns_) : columns_;
    const int64_t matrix_floats = CeilDiv(columns_, panel_width) * depth_ * panel_width;
    right_strides_ = {panel_width, 1};
    right_panel_width_ = panel_width;
    for (const ProductShape::Batch& batch : shape_.batches) matrices_.push_back(batch.right);
    std::ranges::sort(matrices_);
    matrices_.erase(std::ranges::unique(matrices_).begin(), matrices_.end());
    for (ProductShape::Batch& batch : shape_.batches) {
      batch.right = (std::ranges::lower_bound(matrices_, batch.right) - matrices_.begin()) * matrix_floats;
    }
    // A narrow panel is still read in whole vectors.
    const int64_t floats = std::ssize(matrices_) * matrix_floats + 2 * width_;
    if (!constant) {
      scratch_floats_ = floats;
      return Scratch{};
    }
    const Sizes form = {columns_, shape_.columns.strides.right, panel_width, floats, stores_halves_};
    return builder_.Packed(kWeights,
                           absl::StrJoin({absl::StrJoin(form, ","), absl::StrJoin(Steps(), ","),
                                          absl::StrJoin(StepStrides(), ","), absl::StrJoin(matrices_, ",")},
                                         " "),
                           [&] { return Pack(*constant, panel_width, floats); });
  }

  // What product_pack.cl does.
  Tensor Pack(const Tensor& right, int64_t panel_width, int64_t floats) const {
    Tensor packed(DType::kFloat32, {floats});
    Sizes sizes = Steps();
    sizes.push_back(panel_width);
    Window from = {0, StepStrides()};
    from.strides.push_back(shape_.columns.strides.right);
    Window to = {0, RowMajorStrides(sizes)};
    for (const int64_t matrix : matrices_) {
      for (int64_t column = 0; column < columns_; column += panel_width, to.offset += depth_ * panel_width) {
        from.offset = matrix + column * shape_.columns.strides.right;
        sizes.back() = std::min(panel_width, columns_ - column);
        CopyWindow(right, from, packed, to, sizes);
      }
    }
    return stores_halves_ ? Tensor::FromDoubles(DType::kFloat16, {floats}, packed.ToDoubles()) : packed;
  }

  void LaunchPacking(const Argument& geometry) {
    const int64_t panel_width = right_strides_[0];
    const int64_t count = std::ssize(matrices_);
    const int64_t steps = limits_.is_cpu ? 16 : 1;
    const Sizes strides = StepStrides();
    builder_.NeedScratch(scratch_floats_ * int64_t{sizeof(float)});
    builder_.Launch(
        LaneProgram("product_pack.cl", limits_).Define("STEPS", steps), "product_pack",
        builder_.Flat(count * CeilDiv(columns_, panel_width) * CeilDiv(depth_, steps) * CeilDiv(panel_width, width_)),
        {geometry, Operand{kWeights}, builder_.Constant(Tensor::FromInts(DType::kInt32, {count}, matrices_)), count,
         strides[0], strides[1], strides[2], strides[3], shape_.columns.strides.right, Scratch{}});
  }

  // The two structs of geometry.cl.
  Tensor Geometry() const {
    Sizes steps = Steps();
    // With no depth they are never taken, but still divided by.
    std::ranges::replace(steps, 0, 1);
    Sizes fields;
    for (const Sizes& some :
         {Across(&SpatialAxis::places, shape_.images.size), steps, Across(&SpatialAxis::size, 1),
          Across(&SpatialAxis::stride, 1), Across(&SpatialAxis::dilation, 1), Across(&SpatialAxis::origin, 0),
          Across(&AxisStrides::left, shape_.images.strides.left),
          Across(&AxisStrides::result, shape_.images.strides.result),
          Sizes{rows_, columns_, depth_, std::ssize(shape_.batches), shape_.channels.strides.left,
                shape_.columns_per_left.value_or(0), shape_.columns.strides.result},
          right_strides_, Sizes{right_panel_width_, shape_.skips_outside, parts_, part_depth_, scratch_floats_}}) {
      fields.insert(fields.end(), some.begin(), some.end());
    }
    return StructOf(std::move(fields), {bounds_.low, bounds_.high});
  }

  Tensor Batches() const {
    Sizes fields;
    for (const auto& [left, right, result, bias] : shape_.batches)
      fields.insert(fields.end(), {left, right, result, bias});
    return StructOf(std::move(fields), {});
  }

  const Node& node_;
  ProductShape shape_;
  scalar::Bounds bounds_;
  std::string activation_;
  KernelBuilder& builder_;
  Limits limits_;
  int64_t width_ = LaneCount(limits_);
  int64_t rows_ = shape_.images.size;
  int64_t columns_ = shape_.columns.size;
  int64_t depth_ = shape_.channels.size;
  bool stores_halves_ = false;
  int64_t parts_ = 1;
  int64_t part_depth_ = 0;
  // Along the depth and the columns, as the kernel reads them.
  Sizes right_strides_ = {0, 0};
  int64_t right_panel_width_ = columns_;
  // Where each distinct matrix of a packed right factor started.
  Sizes matrices_;
  // Taken by a right factor that is packed on each run.
  int64_t scratch_floats_ = 0;
};

}  // namespace

void LaunchProduct(const Node& node, ProductShape shape, KernelBuilder& builder, const Argument& left, Result result) {
  if (node.operand(kResidual)) builder.MayOverwrite(kResidual);
  MergePlacesIntoImages(shape);
  Launcher(node, std::move(shape), builder).Launch(left, result);
}

}  // namespace graphopt::opencl
