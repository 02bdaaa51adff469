// How a 3x3 convolution is cut into Winograd's tiles, and whether that pays.
#pragma once

#include "backends/onednn/kernels.h"
#include "backends/onednn/simd/conv/winograd_transforms.h"
#include "backends/onednn/simd/fetch_queue.h"

namespace graphopt::onednn {

// Keeps the points of a channel out of each other's cache sets.
inline constexpr int64_t kPointSkew = 16;

// A huge value, such as a mask's, is no better than an infinity: its rounding errors would drown the rest of its tile.
inline constexpr float kHugePoint = 1e20F;

// Some adjacent tiles, counted through all images.
struct TileBlock {
  int64_t first;
  int64_t count;
};

class Tiling {
 public:
  // Of a FusedConv, of a ConvTranspose as the convolution by its mirrored weights, or of the convolution that a
  // ConvWeightGrad belongs to; the last two also as ByWinograd. The side is the one that costs least. Fails if direct
  // convolution would be about as fast.
  static absl::StatusOr<Tiling> Of(const Node& node);

  int64_t side() const { return side_; }
  int64_t points() const { return PointCount(side_); }
  int64_t inputs() const { return image_[1]; }
  int64_t outputs() const { return result_[1]; }
  int64_t tiles() const { return tiles_per_image_ * image_[0]; }
  // One of `blocks` even shares of the tiles.
  TileBlock Block(int64_t index, int64_t blocks) const;
  // Such as "winograd 4x4".
  std::string Name() const;

  // Transforms `channels` channels of the patches of a block, into rows of points that are padded to whole vectors.
  void TransformPatches(const float* image, int64_t channels, const TileBlock& block, const Points& points) const;

  // Calls visit(position in the block, offset of its image, tile) for `channels` channels of a result whose pixels are
  // `pixel_stride` apart.
  template <typename Visit>
  void ForEachTile(const TileBlock& block, int64_t pixel_stride, int64_t channels, const Visit& visit) const {
    ForEachCorner(block, [&](int64_t i, int64_t image, int64_t top, int64_t left) {
      visit(i, image * result_[2] * result_[3] * pixel_stride,
            Patch{result_[2], result_[3], pixel_stride, top, left, channels});
    });
  }

  // These queue the pixels that a block covers, which may reach past the last tile.
  void QueuePatches(const float* image, const TileBlock& block, FetchQueue& fetches) const;
  void QueueTiles(const float* result, int64_t pixel_stride, const TileBlock& block, FetchQueue& fetches) const;

  // As many as either image has channels.
  const float* zeros() const { return zeros_.data(); }

 private:
  Tiling(Sizes image, Sizes result, Sizes pads, int64_t side);

  // Calls visit(position in the block, image, top, left).
  template <typename Visit>
  void ForEachCorner(const TileBlock& block, const Visit& visit) const {
    int64_t image = block.first / tiles_per_image_;
    int64_t top = block.first % tiles_per_image_ / tiles_across_ * side_;
    int64_t left = block.first % tiles_across_ * side_;
    for (int64_t i = 0; i < block.count; ++i) {
      visit(i, image, top, left);
      left += side_;
      if (left >= result_[3]) left = 0, top += side_;
      if (top >= result_[2]) top = 0, ++image;
    }
  }

  void Queue(const float* image, absl::Span<const int64_t> sizes, const TileBlock& block, int64_t reach,
             absl::Span<const int64_t> pads, FetchQueue& fetches) const;
  int64_t Cost(bool has_constant_weights) const;

  Sizes image_;
  Sizes result_;
  // Above and to the left of the image. They may be negative.
  Sizes pads_;
  int64_t side_;
  int64_t tiles_across_;
  int64_t tiles_per_image_;
  int64_t lanes_;
  std::vector<float> zeros_;
};

}  // namespace graphopt::onednn
