#include "ir/ops/images/sliding_window.h"

#include <algorithm>

#include "graphopt/ir/op_context.h"
#include "ir/ops/common/reals.h"
#include "ir/ops/common/strided.h"

namespace graphopt::ops {
namespace {

constexpr int64_t kLargestEntry = INT32_MAX;
constexpr int64_t kPlacesPerRun = 128;
constexpr int64_t kOffsetsPerRun = int64_t{1} << 20U;

// What an axis must grow by for a window of `extent` to have ceil(size / stride) places on it.
int64_t SamePadding(int64_t size, int64_t stride, int64_t extent) {
  return (size - 1) / stride * stride + extent - size;
}

// The part of `total` that goes before the axis.
int64_t PadBefore(AutoPad mode, int64_t total) { return (mode == AutoPad::kSameUpper ? total : total + 1) / 2; }

// How many places a pool has on an axis of `size` with these pads, and whether ONNX's text gives as many. ONNX Runtime
// rounds toward zero where that rounds down, so a window that is too long by less than a stride still has one place.
std::pair<Dim, bool> CountPoolPlaces(const Windowing& window, int axis, const Dim& size, int64_t before, int64_t after,
                                     bool ceil_mode) {
  const int64_t stride = window.strides[axis];
  // Where the last window may start, counted from the end of the image.
  int64_t last_start = after - window.extent(axis);
  if (ceil_mode) last_start = std::min<int64_t>(last_start + stride - 1, -1);
  const Dim slack = size + before + last_start;
  const Dim by_text = Dim::FloorDiv(slack, stride) + 1;
  if (ceil_mode || stride == 1 || before + last_start >= -1) return {by_text, true};
  // An empty image has only the places of the text, since ONNX Runtime refuses it.
  Dim fewest = Dim::Min(size, 1);
  if (before + last_start < -stride) fewest = Dim::Min(fewest, Dim::CeilDiv(slack, stride) + 1);
  const Dim places = Dim::Max(by_text, fewest);
  return {places, !places.is_static() || places == by_text};
}

}  // namespace

void Windowing::FillDefaults(int spatial_rank) {
  if (spatial_rank < 1) return;
  if (strides.empty()) strides.assign(spatial_rank, 1);
  if (dilations.empty()) dilations.assign(spatial_rank, 1);
  if (auto_pad != AutoPad::kNotSet) pads.clear();
  if (auto_pad == AutoPad::kValid) auto_pad = AutoPad::kNotSet;
  if (pads.empty() && !pads_to_same()) pads.assign(2 * strides.size(), 0);
}

Sizes Windowing::ResolvePads(const Sizes& spatial_sizes) const {
  if (!pads_to_same()) return pads;
  Sizes resolved(2 * strides.size());
  for (int axis = 0; axis < rank(); ++axis) {
    const int64_t total = SamePadding(spatial_sizes[axis], strides[axis], extent(axis));
    // Where the windows leave elements over, ONNX Runtime skips some of those at the start.
    resolved[axis] = PadBefore(auto_pad, total < 0 ? total + 1 : total);
    resolved[axis + rank()] = std::max<int64_t>(total - resolved[axis], 0);
  }
  return resolved;
}

absl::Status CheckWindowList(std::string_view name, const Sizes& values, size_t count, int64_t least) {
  if (values.size() != count) return Invalid(name, " ", ToString(values), " must have ", count, " entries");
  if (std::ranges::any_of(values, [&](int64_t value) { return value < least || value > kLargestEntry; })) {
    return Invalid(name, " ", ToString(values), " must be from ", least, " to ", kLargestEntry);
  }
  return absl::OkStatus();
}

absl::Status CheckWindow(const Windowing& window, const Dims& kernel) {
  const size_t rank = kernel.size();
  if (!window.kernel_shape.empty()) {
    ABSL_RETURN_IF_ERROR(CheckWindowList("kernel_shape", window.kernel_shape, rank, 1));
    const auto may_equal = [](const Dim& dim, int64_t size) { return dim.Equals(size) != Answer::kNo; };
    if (!CountElements(window.kernel_shape) || !std::ranges::equal(kernel, window.kernel_shape, may_equal)) {
      return Invalid("kernel_shape ", ToString(window.kernel_shape), " does not suit a kernel of ", ToString(kernel));
    }
  }
  ABSL_RETURN_IF_ERROR(CheckWindowList("strides", window.strides, rank, 1));
  ABSL_RETURN_IF_ERROR(CheckWindowList("dilations", window.dilations, rank, 1));
  return window.pads_to_same() ? absl::OkStatus() : CheckWindowList("pads", window.pads, 2 * rank, 0);
}

absl::StatusOr<Dims> CountPlaces(const Windowing& window, const Dims& spatial, const Dims& kernel) {
  if (kernel.size() != spatial.size()) {
    return Invalid("a kernel of ", ToString(kernel), " does not suit the spatial sizes ", ToString(spatial));
  }
  ABSL_RETURN_IF_ERROR(CheckWindow(window, kernel));
  Dims places;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    if (window.pads_to_same()) {
      places.push_back(Dim::CeilDiv(spatial[axis], stride));
      continue;
    }
    // Where the last window may start, counted from the end of the image.
    const Dim last_start = window.pads[axis + window.rank()] - ((kernel[axis] - 1) * window.dilations[axis] + 1);
    places.push_back(Dim::FloorDiv(window.pads[axis] + spatial[axis] + last_start, stride) + 1);
    if (places.back().is_static() && places.back().value() < 0) {
      return Invalid("a kernel of ", ToString(kernel), " does not fit in the spatial sizes ", ToString(spatial));
    }
  }
  return places;
}

Sizes PoolPads(const Windowing& window, const Sizes& spatial, SamePads same) {
  if (!window.pads_to_same()) return window.pads;
  Sizes pads(2 * spatial.size());
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t extent = same == SamePads::kCoverGaps ? window.extent(axis) : window.kernel_shape[axis];
    const int64_t total = SamePadding(spatial[axis], window.strides[axis], extent);
    pads[axis] = PadBefore(window.auto_pad, total);
    pads[axis + window.rank()] = total - pads[axis];
  }
  return pads;
}

absl::StatusOr<Dims> PooledDims(InferContext& c, int image, const Windowing& window, bool ceil_mode, SamePads same) {
  Dims dims = c.dims(image);
  const Dims spatial = Spatial(dims);
  if (window.kernel_shape.size() != spatial.size()) {
    return Invalid("a kernel of ", ToString(window.kernel_shape), " does not suit the spatial sizes ",
                   ToString(spatial));
  }
  ABSL_RETURN_IF_ERROR(CheckWindow(window, ToDims(window.kernel_shape)));
  // SAME pads are only needed, and only known, along the static axes.
  Sizes sizes;
  for (const Dim& dim : spatial) sizes.push_back(dim.is_static() ? dim.value() : 1);
  const Sizes pads = PoolPads(window, sizes, same);
  for (int axis = 0; axis < window.rank(); ++axis) {
    Dim& places = dims[axis + 2];
    bool is_agreed = !window.pads_to_same() || window.extent(axis) == window.kernel_shape[axis];
    if (window.pads_to_same() && (is_agreed || same == SamePads::kCoverGaps || places == 0)) {
      places = Dim::CeilDiv(places, window.strides[axis]);
    } else if (window.pads_to_same() && !places.is_static()) {
      places = Dim::Unknown();
    } else {
      const auto counted = CountPoolPlaces(window, axis, places, pads[axis], pads[axis + window.rank()], ceil_mode);
      places = counted.first;
      is_agreed &= counted.second;
    }
    if (places.is_static() && places.value() < 0) {
      return Invalid("a kernel of ", ToString(window.kernel_shape), " does not fit in the spatial sizes ",
                     ToString(spatial));
    }
    if (!is_agreed) c.Dispute({axis + 2});
    if (pads[axis] < 0) c.Dispute();
  }
  return dims;
}

absl::StatusOr<Dims> ConvolvedDims(const Windowing& window, int64_t group, const Dims& image, const Dims& weights) {
  if (group < 1 || (weights[0].is_static() && weights[0].value() % group != 0)) {
    return Invalid("weights of ", ToString(weights), " cannot form ", group, " groups");
  }
  const Dim channels = weights[1] * group;
  if (channels.is_unknown() != weights[1].is_unknown() || image[1].Equals(channels) == Answer::kNo) {
    return Invalid("the image has ", image[1].ToString(), " channels, but the weights are for ", channels.ToString());
  }
  ABSL_ASSIGN_OR_RETURN(Dims dims, CountPlaces(window, Spatial(image), Spatial(weights)));
  dims.insert(dims.begin(), {image[0], weights[0]});
  return dims;
}

void NormalizeWindow(Windowing& window, const Dims& weights) {
  if (weights.size() < 3) return;
  window.FillDefaults(static_cast<int>(weights.size()) - 2);
  if (window.kernel_shape.empty()) window.kernel_shape = ToSizes(Spatial(weights)).value_or(Sizes{});
}

void ForEachWindowRun(const Windowing& window, const Sizes& pads, const Sizes& spatial, const Sizes& places,
                      absl::FunctionRef<void(const WindowRun&)> visit) {
  const int rank = window.rank();
  const int64_t num_places = CountBetween(places, 0);
  WindowRun run{.num_taps = CountBetween(window.kernel_shape, 0)};
  const int64_t longest_run =
      std::clamp<int64_t>(kOffsetsPerRun / std::max<int64_t>(run.num_taps, 1), 1, kPlacesPerRun);
  Sizes place(rank);
  Sizes tap(rank);
  const auto locate = [&] {
    int64_t offset = 0;
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t at = place[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] - pads[axis];
      offset = offset < 0 || at < 0 || at >= spatial[axis] ? WindowRun::kPadding : offset * spatial[axis] + at;
    }
    return offset;
  };
  for (; run.first < num_places; run.first += run.count) {
    run.count = std::min(longest_run, num_places - run.first);
    run.offsets.resize(CountElements({run.num_taps, run.count}).value_or(INT64_MAX));
    for (int64_t i = 0; i < run.count; ++i, Advance(place, places)) {
      for (int64_t t = 0; t < run.num_taps; ++t, Advance(tap, window.kernel_shape)) {
        run.offsets[t * run.count + i] = locate();
      }
    }
    visit(run);
  }
}

}  // namespace graphopt::ops
