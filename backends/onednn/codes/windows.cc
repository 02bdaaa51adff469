// The kernels on codes that treat each channel on its own: depthwise convolutions and MaxPool.
#include <cstring>

#include "backends/onednn/codes/code_image.h"
#include "backends/onednn/codes/code_weights.h"
#include "backends/onednn/codes/rescaler.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/codes/code_windows.h"
#include "backends/onednn/simd/panel.h"
#include "ir/support/pages.h"

namespace graphopt::onednn {
namespace {

// Cuts the rows of the result into runs of windows. A tap outside the image reads a row of padding.
class WindowWalker {
 public:
  WindowWalker(const Node& node, int64_t most_windows, int threads)
      : image_(node),
        is_signed_(FlipOf(node.operand(kCodes)) != 0),
        most_windows_(most_windows),
        pieces_(CeilDiv(image_.x.places, most_windows)),
        threads_(ThreadsFor(CountOf(node.result()) * (image_.taps() + 8) / 4, threads)),
        step_(image_.x.stride * image_.channels),
        padding_bytes_(RoundUp(std::min(most_windows, image_.x.places) * step_, kBufferAlignment)) {}

  int threads() const { return threads_; }
  int64_t num_taps() const { return RoundUp(image_.taps(), 2); }
  int64_t scratch_bytes() const { return threads_ * thread_bytes(); }

  // Calls run(windows, the first one's pixel, its place in the piece, thread) for each run of a piece of a row, and
  // then finish(first pixel, count, thread).
  template <typename Run, typename Finish>
  void Walk(const uint8_t* codes, uint8_t padding, uint8_t* scratch, const Run& run, const Finish& finish) const {
    ParallelFor(threads_, image_.rows() * pieces_, [&](int64_t begin, int64_t end, int thread) {
      uint8_t* const outside = scratch + thread * thread_bytes();
      auto* const taps = reinterpret_cast<const uint8_t**>(outside + padding_bytes_);
      std::memset(outside, padding, padding_bytes_);
      const CodeImage::Axis& x = image_.x;
      for (int64_t task = begin; task < end; ++task) {
        const int64_t row = task / pieces_, first = task % pieces_ * most_windows_;
        const int64_t last = std::min(first + most_windows_, x.places);
        // The windows within the image are one run.
        int64_t inner_end = last;
        while (inner_end > first && !x.IsWithin(inner_end - 1)) --inner_end;
        for (int64_t place = first, count = 0; place < last; place += count) {
          count = x.IsWithin(place) ? inner_end - place : 1;
          FindTaps(codes, row, place, outside, taps);
          run(CodeWindows{is_signed_, image_.channels, count, step_, taps, num_taps()}, row * x.places + place,
              place - first, thread);
        }
        finish(row * x.places + first, last - first, thread);
      }
    });
  }

 private:
  int64_t thread_bytes() const {
    return padding_bytes_ + RoundUp(num_taps() * int64_t{sizeof(void*)}, kBufferAlignment);
  }

  void FindTaps(const uint8_t* codes, int64_t row, int64_t place, const uint8_t* outside, const uint8_t** taps) const {
    taps[num_taps() - 1] = outside;
    for (int64_t down = 0; down < image_.y.taps; ++down) {
      const uint8_t* const line = image_.RowOf(codes, row, down);
      for (int64_t across = 0; across < image_.x.taps; ++across) {
        const int64_t source = image_.x.Source(place, across);
        *taps++ = line && image_.x.Holds(source) ? line + source * image_.channels : outside;
      }
    }
  }

  CodeImage image_;
  bool is_signed_;
  int64_t most_windows_;
  int64_t pieces_;
  int threads_;
  int64_t step_;
  int64_t padding_bytes_;
};

// See WindowWeights. The weights are less their zero points.
struct DepthwiseWeights {
  DepthwiseWeights(const Node& node, int64_t num_taps) {
    const Sizes codes = node.operand(kCodeWeights)->constant()->ToInts();
    const int64_t lanes = VectorLanes(), size = 4 * lanes, channels = SizesOf(node.result())[1];
    const int64_t taps = std::ssize(codes) / channels, length = RoundUp(channels, size);
    const std::vector<int32_t> zeros = IntsPerChannel(node.operand(kWeightZeros), channels, channels);
    const std::vector<int32_t> given = IntsPerChannel(node.operand(kOffsets), channels, channels);
    nibbles.resize(length * num_taps * 2), offsets.resize(length), sums.resize(length);
    int64_t largest = 8;
    for (int64_t at = 0; at < length; ++at) {
      const int64_t group = at / size, channel = FirstOfGroup(group, channels, lanes) + at % size;
      if (channel >= channels) break;
      const int64_t place = group * size + InterleavedPlace(at % size, 4, lanes);
      offsets[place] = given[channel];
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t weight = codes[channel * taps + tap] - zeros[channel];
        const int64_t low = (weight + 264) % 16 - 8, high = (weight - low) / 16;
        int8_t* const to =
            &nibbles[(group * num_taps + tap / 2 * 2) * 2 * size + 2 * InterleavedPlace(at % size, 2, lanes) + tap % 2];
        to[0] = static_cast<int8_t>(low), to[2 * size] = static_cast<int8_t>(high);
        sums[place] += static_cast<int32_t>(weight);
        largest = std::max(largest, std::abs(high));
      }
    }
    taps_at_once = INT16_MAX / (UINT8_MAX * largest) / 2 * 2;
  }

  std::vector<int8_t> nibbles;
  int64_t taps_at_once;
  std::vector<int32_t> offsets;
  std::vector<int32_t> sums;
};

}  // namespace

Kernel CompileDepthwiseCodes(const Node& node, const CompileContext& context) {
  // So many sums stay in the first-level cache, beside the rows that they come from.
  constexpr int64_t kCachedSums = 4096, kFewestWindows = 16;
  const int64_t channels = SizesOf(node.result())[1],
                stride = std::max(RoundUp(channels, VectorLanes()), 4 * VectorLanes());
  const int64_t most_windows = std::max(RoundUp(kCachedSums / stride, 4), kFewestWindows);
  const WindowWalker walker(node, most_windows, context.threads);
  const CodeSource source(node, context);
  const auto weights = context.weights.Once("weights", [&] { return DepthwiseWeights(node, walker.num_taps()); });
  const int64_t sums_at = source.scratch_bytes() + walker.scratch_bytes();
  const auto run = [=, rescale = Rescaler(node, node.As<CodeProduct>()->rescaling, channels, context),
                    flip = FlipOf(node.operand(kCodes))](const Buffers& buffers) {
    const CodeInput input = source.Read(buffers, rescale);
    auto* const scratch = static_cast<uint8_t*>(buffers.scratch);
    const auto sums_of = [&](int thread) {
      return reinterpret_cast<int32_t*>(scratch + sums_at) + thread * most_windows * stride;
    };
    const WindowWeights w{weights->nibbles.data(), weights->taps_at_once, weights->offsets.data(), weights->sums.data(),
                          input.zero ^ flip};
    walker.Walk(
        input.codes, input.zero, scratch + source.scratch_bytes(),
        [&](const CodeWindows& windows, int64_t /*pixel*/, int64_t index, int thread) {
          SumCodeWindows(windows, w, sums_of(thread) + index * stride, stride);
        },
        [&](int64_t pixel, int64_t count, int thread) {
          rescale(buffers, {pixel,
                            count,
                            0,
                            channels,
                            {TileView::Kind::kSums, sums_of(thread), stride},
                            reinterpret_cast<float*>(sums_of(thread)),
                            stride,
                            input.scales});
        });
    return absl::OkStatus();
  };
  return {"depthwise codes", run, sums_at + walker.threads() * most_windows * stride * int64_t{sizeof(int32_t)}};
}

Kernel CompileCodePool(const Node& node, const CompileContext& context) {
  constexpr int64_t kMostWindows = 64;
  const WindowWalker walker(node, kMostWindows, context.threads);
  const auto run = [walker, lowest = FlipOf(node.operand(0))](const Buffers& buffers) {
    walker.Walk(
        buffers.operand<uint8_t>(0), lowest, static_cast<uint8_t*>(buffers.scratch),
        [&](const CodeWindows& windows, int64_t pixel, int64_t /*index*/, int /*thread*/) {
          MaxOfCodeWindows(windows, buffers.result<uint8_t>() + pixel * windows.channels);
        },
        [](int64_t /*pixel*/, int64_t /*count*/, int /*thread*/) {});
    return absl::OkStatus();
  };
  return {"pool of codes", run, walker.scratch_bytes()};
}

}  // namespace graphopt::onednn
