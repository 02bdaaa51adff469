// The STFT of a real signal as a matrix product: its frames, which overlap where they lie, times the windowed basis. At
// the lengths of speech, the panel kernel does the n * n multiplications sooner than an FFT does its n * log(n).
#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/panel.h"
#include "ir/ops/math/stft.h"
#include "ir/support/pages.h"

namespace graphopt::onednn {
namespace {

constexpr int kFrameStep = 1, kFrameWindow = 2, kFrameLength = 3;

// Nothing if it is computed.
std::optional<int64_t> FrameLengthOf(const Node& node) {
  if (node.operand(kFrameWindow)) return node.operand(kFrameWindow)->constant()->num_elements();
  const Dim& samples = node.operand(0)->type().dim(1);
  if (!node.operand(kFrameLength)) return samples.is_static() ? std::optional(samples.value()) : std::nullopt;
  const std::optional<Sizes> known = KnownInts(node.operand(kFrameLength));
  return known ? std::optional(known->front()) : std::nullopt;
}

absl::Status SupportsStft(const Node& node) {
  constexpr int64_t kLongestFrame = 2048;
  const Dims& signal = node.operand(0)->type().dims();
  if (node.result()->type().dtype != DType::kFloat32 || (signal.size() == 3 && signal[2] != 1)) {
    return Unsupported("there is a kernel only for real floats");
  }
  const Value* window = node.operand(kFrameWindow);
  if (!node.operand(kFrameStep)->constant() || (window && !window->constant()) || !FrameLengthOf(node)) {
    return Unsupported("its frames are computed");
  }
  return FrameLengthOf(node) <= kLongestFrame ? absl::OkStatus() : Unsupported("its frames are too long");
}

// In panels. The columns are the real and the imaginary part of each frequency in turn.
Tensor WindowedBasis(const Tensor* window, int64_t length, int64_t columns) {
  std::vector<double> turns;
  for (int64_t i = 0; i < length; ++i) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(length);
    turns.insert(turns.end(), {std::cos(angle), std::sin(angle)});
  }
  const std::vector<double> weights = window ? window->ToDoubles() : std::vector<double>(length, 1);
  Tensor basis = AllocateAligned(DType::kFloat32, {RoundUp(columns, VectorLanes()), length});
  float* row = basis.mutable_values<float>().data();
  for (int64_t first = 0; first < columns; first += PanelColumns()) {
    const int64_t count = std::min(PanelColumns(), columns - first);
    for (int64_t sample = 0; sample < length; ++sample, row += RoundUp(count, VectorLanes())) {
      for (int64_t column = first; column < first + count; ++column) {
        row[column - first] =
            static_cast<float>(weights[sample] * turns[column / 2 * sample % length * 2 + column % 2]);
      }
    }
  }
  return basis;
}

Kernel CompileStft(const Node& node, const CompileContext& context) {
  static constexpr int64_t kFramesAtOnce = 16 * kPanelRows;
  const Sizes result = SizesOf(node.result());
  const int64_t samples = SizesOf(node.operand(0))[1], frames = result[1], columns = 2 * result[2];
  const int64_t length = *FrameLengthOf(node), width = PanelColumns();
  const Tensor& step = *node.operand(kFrameStep)->constant();
  const Tensor* window = node.operand(kFrameWindow) ? node.operand(kFrameWindow)->constant() : nullptr;
  const std::string form = FormOf("basis", {length, columns, width, window != nullptr});
  const Tensor basis =
      context.weights.Get(window ? *window : step, form, [&] { return WindowedBasis(window, length, columns); });
  const int threads = ThreadsForProduct(CountOf(node.result()) * length, basis.num_elements(), context.threads);
  const auto run = [=, hop = step.IntAt(0)](const Buffers& buffers) {
    const int64_t blocks = CeilDiv(frames, kFramesAtOnce), panels = CeilDiv(columns, width);
    ParallelFor(threads, result[0] * blocks * panels, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t signal = task / panels / blocks, frame = task / panels % blocks * kFramesAtOnce;
        const int64_t column = task % panels * width;
        MultiplyPanel({.rows = std::min(kFramesAtOnce, frames - frame),
                       .columns = std::min(width, columns - column),
                       .depth = length,
                       .left = buffers.operand(0) + signal * samples + frame * hop,
                       .left_stride = hop,
                       .panel = basis.values<float>().data() + column * length,
                       .result = buffers.result() + (signal * frames + frame) * columns + column,
                       .result_stride = columns});
      }
    });
    return absl::OkStatus();
  };
  return {.implementation = "spectrum", .run = run, .unread = {kFrameStep, kFrameWindow, kFrameLength}};
}

}  // namespace

KernelFamily SpectrumKernels() { return {{Ops<ops::STFT>(), SupportsStft, nullptr, CompileStft}}; }

}  // namespace graphopt::onednn
