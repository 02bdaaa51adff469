#include "backends/onednn/conv/winograd_tiling.h"

#include "backends/onednn/simd/panel.h"
#include "backends/onednn/training/training_ops.h"
#include "backends/rounding.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::onednn {
namespace {

// Costs are in multiplications of one vector. This one is that of moving a vector of weights to or from memory.
int64_t FetchCost() { return VectorLanes() * 3 / 2; }

// What it costs to multiply by one point or tap of the weights, `uses` times over. Weights that are not constant are
// first written out in the form that the products read, as their gradient is in the form that they write.
int64_t WeightCost(int64_t inputs, int64_t outputs, int64_t uses, bool are_constant) {
  return inputs * CeilDiv(outputs, VectorLanes()) * (std::max(uses, FetchCost()) + (are_constant ? 0 : FetchCost()));
}

// Its own, if it is static.
Sizes LargeSizes(const Value* image) {
  constexpr int64_t kLargeBatch = 64;
  Sizes sizes = TypicalSizes(image);
  if (!image->type().dim(0).is_static()) sizes[0] = kLargeBatch;
  return sizes;
}

}  // namespace

absl::StatusOr<Tiling> Tiling::Of(const Node& node) {
  const Sizes image = LargeSizes(node.operand(0));
  const auto* transposed = node.As<ops::ConvTranspose>();
  const bool is_weight_grad = node.As<ops::ConvWeightGrad>() != nullptr;
  const auto [window, group] = transposed ? ops::Conv{transposed->window, transposed->group}
                                          : (is_weight_grad ? ConvOfWeightGrad(node) : node.As<FusedConv>()->conv);
  if (group != 1 || window.kernel_shape != Sizes{3, 3} || window.strides != Sizes{1, 1} ||
      window.dilations != Sizes{1, 1}) {
    return Unsupported("it is no dense 3x3 convolution of stride 1");
  }
  const Sizes result = LargeSizes(is_weight_grad ? node.operand(1) : node.result());
  const Sizes given = transposed ? transposed->ResolvePads({image[2], image[3]}) : window.pads;
  const Sizes pads = transposed ? Sizes{2 - given[0], 2 - given[1]} : Sizes{given[0], given[1]};

  const bool are_constant = !is_weight_grad && node.operand(kWeights)->constant();
  const Tiling large(image, result, pads, 4), small(image, result, pads, 2);
  const Tiling& best = large.Cost(are_constant) <= small.Cost(are_constant) ? large : small;
  const int64_t direct = kTaps * WeightCost(image[1], result[1], result[0] * result[2] * result[3], are_constant);
  if (5 * best.Cost(are_constant) > 4 * direct) return Unsupported("it would save too little");
  return best;
}

Tiling::Tiling(Sizes image, Sizes result, Sizes pads, int64_t side)
    : image_(std::move(image)),
      result_(std::move(result)),
      pads_(std::move(pads)),
      side_(side),
      tiles_across_(CeilDiv(result_[3], side)),
      tiles_per_image_(tiles_across_ * CeilDiv(result_[2], side)),
      lanes_(VectorLanes()),
      zeros_(std::max(inputs(), outputs())) {}

int64_t Tiling::Cost(bool has_constant_weights) const {
  // For one point of one vector of a tile, either way.
  constexpr int64_t kTransformCost = 7;
  const int64_t vectors = CeilDiv(inputs(), lanes_) + CeilDiv(outputs(), lanes_);
  return points() *
         (WeightCost(inputs(), outputs(), tiles(), has_constant_weights) + tiles() * vectors * kTransformCost);
}

TileBlock Tiling::Block(int64_t index, int64_t blocks) const {
  const int64_t first = tiles() * index / blocks;
  return {first, tiles() * (index + 1) / blocks - first};
}

std::string Tiling::Name() const { return absl::StrCat("winograd ", side_, "x", side_); }

void Tiling::TransformPatches(const float* image, int64_t channels, const TileBlock& block,
                              const Points& points) const {
  const int64_t height = image_[2], width = image_[3], row = RoundUp(channels, lanes_);
  ForEachCorner(block, [&](int64_t i, int64_t index, int64_t top, int64_t left) {
    TransformPatch(side_, image + index * height * width * inputs(),
                   {height, width, inputs(), top - pads_[0], left - pads_[1], channels}, zeros(), points + i * row);
  });
}

void Tiling::QueuePatches(const float* image, const TileBlock& block, FetchQueue& fetches) const {
  Queue(image, image_, block, PatchSide(side_), pads_, fetches);
}

void Tiling::QueueTiles(const float* result, int64_t pixel_stride, const TileBlock& block, FetchQueue& fetches) const {
  Queue(result, {result_[0], pixel_stride, result_[2], result_[3]}, block, side_, {0, 0}, fetches);
}

// Each tile covers `reach` pixels each way, from `pads` before its place.
void Tiling::Queue(const float* image, absl::Span<const int64_t> sizes, const TileBlock& block, int64_t reach,
                   absl::Span<const int64_t> pads, FetchQueue& fetches) const {
  const int64_t channels = sizes[1], height = sizes[2], width = sizes[3];
  const int64_t end = std::min(block.first + block.count, tiles());
  for (int64_t first = block.first, run = 0; first < end; first += run) {
    run = std::min(end - first, tiles_across_ - first % tiles_across_);
    const int64_t top = first % tiles_per_image_ / tiles_across_ * side_ - pads[0];
    const int64_t left = first % tiles_across_ * side_ - pads[1];
    const int64_t from = std::max<int64_t>(left, 0), to = std::min(left + (run - 1) * side_ + reach, width);
    for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + reach, height); ++y)
      fetches.Add(image + ((first / tiles_per_image_ * height + y) * width + from) * channels, (to - from) * channels);
  }
}

}  // namespace graphopt::onednn
