// Where a sliding window reads: the shapes and the index arithmetic of convolutions and pooling.
#pragma once

#include <vector>

#include "graphopt/ir/ops/convolution.h"

namespace graphopt::ops {

// The sizes after batch and channels.
template <typename T>
std::vector<T> Spatial(const std::vector<T>& sizes) {
  return {sizes.begin() + 2, sizes.end()};
}

// Fails unless `values` are `count` numbers from `least` on, small enough for index arithmetic.
absl::Status CheckWindowList(std::string_view name, const Sizes& values, size_t count, int64_t least);

// Fails unless `window` suits a kernel of these dims, one for each spatial axis.
absl::Status CheckWindow(const Windowing& window, const Dims& kernel);

// How many places the window has along each spatial axis. It includes CheckWindow.
absl::StatusOr<Dims> CountPlaces(const Windowing& window, const Dims& spatial, const Dims& kernel);

// Whether SAME padding allows for the gaps of a dilated window. ONNX's tests have it so for AveragePool. They do not
// cover the other pools, for which ONNX Runtime pads as if there were no gaps.
enum class SamePads : uint8_t { kCoverGaps, kIgnoreGaps };

// What Windowing::ResolvePads is to a convolution. Where the stride exceeds the window, SAME pads are negative.
Sizes PoolPads(const Windowing& window, const Sizes& spatial, SamePads same);

// The dims of operand `image` once it is pooled. It includes CheckWindow, and tells `c` what is in dispute.
absl::StatusOr<Dims> PooledDims(InferContext& c, int image, const Windowing& window, bool ceil_mode, SamePads same);

// The result of a convolution by `weights`, given dims of rank 3 or more.
absl::StatusOr<Dims> ConvolvedDims(const Windowing& window, int64_t group, const Dims& image, const Dims& weights);

// For Normalize: fills in the defaults, and the kernel from the weights.
void NormalizeWindow(Windowing& window, const Dims& weights);

// A run of consecutive places of a window over one channel of an image.
struct WindowRun {
  // The offset of a tap outside the image.
  static constexpr int64_t kPadding = -1;

  int64_t first = 0;
  int64_t count = 0;
  int64_t num_taps = 0;
  // The element of the channel that each tap reads, as [tap][place].
  Sizes offsets;

  int64_t offset(int64_t tap, int64_t place) const { return offsets[tap * count + place]; }
};

// Covers all `places` in row-major order, in runs short enough to bound memory. `pads` replace the window's own.
void ForEachWindowRun(const Windowing& window, const Sizes& pads, const Sizes& spatial, const Sizes& places,
                      absl::FunctionRef<void(const WindowRun&)> visit);

}  // namespace graphopt::ops
