#include "backends/onednn/codes/code_image.h"

#include <cstring>

#include "backends/rounding.h"
#include "graphopt/ir/ops/pooling.h"
#include "ir/ops/images/sliding_window.h"
#include "ir/support/pages.h"

namespace graphopt::onednn {
namespace {

// The C library's call would take longer than the few bytes of a first layer's row.
inline void CopyShort(const uint8_t* from, int64_t count, uint8_t* to) {
  const auto both_ends = [&]<size_t kBytes>(std::integral_constant<size_t, kBytes>) {
    std::memcpy(to, from, kBytes);
    std::memcpy(to + count - kBytes, from + count - kBytes, kBytes);
  };
  if (count >= 8 && count <= 16) return both_ends(std::integral_constant<size_t, 8>());
  if (count > 16 && count <= 32) return both_ends(std::integral_constant<size_t, 16>());
  std::memcpy(to, from, count);
}

}  // namespace

CodeImage::CodeImage(const Node& node) {
  const Sizes image = SizesOf(node.operand(kCodes)), result = SizesOf(node.result());
  const auto* pool = node.As<ops::MaxPool>();
  if (!pool && !node.As<CodeProduct>()->conv) {
    channels = image.back();
    x.size = x.places = CountOf(node.operand(kCodes)) / channels;
    return;
  }
  const ops::Windowing& window = pool ? pool->window : node.As<CodeProduct>()->conv->window;
  const Sizes pads = pool ? ops::PoolPads(window, ops::Spatial(image), ops::SamePads::kIgnoreGaps)
                          : window.ResolvePads(ops::Spatial(image));
  images = image[0];
  channels = image[1];
  for (int i = 0; i < window.rank(); ++i) {
    (i + 1 == window.rank() ? x : y) =
        Axis{image[i + 2], result[i + 2], window.kernel_shape[i], window.strides[i], window.dilations[i], pads[i]};
  }
}

void CodeImage::GatherWindows(const uint8_t* codes, uint8_t padding, int64_t first, int64_t count, uint8_t* to,
                              int64_t stride) const {
  // Copies, since the stores below could else change the members.
  const Axis across = x;
  const int64_t width = channels, run = across.taps * width;
  for (int64_t places = 0; count > 0; first += places, count -= places, to += places * stride) {
    const int64_t begin = first % across.places;
    places = std::min(count, across.places - begin);
    for (int64_t tap = 0; tap < y.taps; ++tap) {
      const uint8_t* const row = RowOf(codes, first / across.places, tap);
      uint8_t* target = to + tap * run;
      for (int64_t place = begin; place < begin + places; ++place, target += stride) {
        if (row && across.dilation == 1 && across.IsWithin(place)) {
          CopyShort(row + across.Source(place, 0) * width, run, target);
          continue;
        }
        for (int64_t i = 0; i < across.taps; ++i) {
          const int64_t source = across.Source(place, i);
          row&& across.Holds(source) ? std::memcpy(target + i * width, row + source * width, width)
                                     : std::memset(target + i * width, padding, width);
        }
      }
    }
  }
}

CodeSource::CodeSource(const Node& node, const CompileContext& context)
    : count_(CountOf(node.operand(kCodes))),
      scale_bytes_(RoundUp(
          SizesOf(node.result()) [node.As<CodeProduct>()->ChannelAxis(node.result()->type().rank())] *
              int64_t { sizeof(float) },
          kBufferAlignment)),
      has_zero_(node.operand(kCodeZero) != nullptr),
      has_factor_(node.operand(kFactor) != nullptr) {
  if (!HoldsByteCodes(node.operand(kCodes))) quantizer_.emplace(count_, context.threads);
}

int64_t CodeSource::scratch_bytes() const {
  return scale_bytes_ + (quantizer_ ? RoundUp(quantizer_->scratch_bytes() + count_, kBufferAlignment) : 0);
}

CodeInput CodeSource::Read(const Buffers& buffers, const Rescaler& rescaler) const {
  auto* const scales = static_cast<float*>(buffers.scratch);
  if (!quantizer_) {
    if (has_factor_) rescaler.ScalesTimes(*buffers.operand(kFactor), scales);
    return {buffers.operand<uint8_t>(kCodes), has_zero_ ? *buffers.operand<uint8_t>(kCodeZero) : uint8_t{0},
            has_factor_ ? scales : nullptr};
  }
  uint8_t* const scratch = static_cast<uint8_t*>(buffers.scratch) + scale_bytes_;
  uint8_t* const codes = scratch + quantizer_->scratch_bytes();
  const auto [scale, zero] = (*quantizer_)(buffers.operand(kCodes), codes, scratch);
  rescaler.ScalesTimes(scale, scales);
  return {codes, zero, scales};
}

}  // namespace graphopt::onednn
