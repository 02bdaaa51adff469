#include "backends/onednn/elementwise/epilogue.h"

#include <algorithm>
#include <array>

#include "absl/log/absl_check.h"
#include "backends/onednn/elementwise/computation.h"
#include "backends/onednn/simd/steps.h"
#include "lowering/fusion/activation.h"

namespace graphopt::onednn {
namespace {

// More than the values of any formula that are live at once.
constexpr int64_t kMostSlots = 16;

// The interpreter is slow to start, so it gets short rows side by side.
void Interpret(const Computation& computation, float* data, int64_t stride, int64_t rows, int64_t columns) {
  std::array<float, simd::kChunk> chunk;
  std::array<float, kMostSlots * simd::kChunk> slots;
  const auto run = [&](void* floats, int64_t count) { computation.run(&floats, &floats, count, slots.data()); };
  const int64_t band = simd::kChunk / columns;
  for (int64_t row = 0; row < rows && band < 2; ++row) run(data + row * stride, columns);
  for (int64_t first = 0; first < rows && band >= 2; first += band) {
    const int64_t count = std::min(band, rows - first);
    for (int64_t i = 0; i < count; ++i) std::copy_n(data + (first + i) * stride, columns, &chunk[i * columns]);
    run(chunk.data(), count * columns);
    for (int64_t i = 0; i < count; ++i) std::copy_n(&chunk[i * columns], columns, data + (first + i) * stride);
  }
}

}  // namespace

struct Epilogue::Code {
  std::optional<JitCode> generated;
  Computation portable;
};

Epilogue::Epilogue(const Activation& activation) {
  if (!activation) return;
  const scalar::Program program = activation.ToProgram();
  const std::optional<scalar::Bounds> bounds = AsBounds(program);
  if (bounds) low_ = bounds->low, high_ = bounds->high;
  finishes_ = !bounds;
  // The rows of a tile are two vectors long, or a few times that.
  Code code{GenerateCode(program, {false}, BestInstructionSet(), {.most_vectors = 2})};
  if (!code.generated) code.portable = PortableComputation(program, {false});
  ABSL_CHECK_LE(code.portable.scratch_bytes, kMostSlots * simd::kChunk * int64_t{sizeof(float)});
  code_ = std::make_shared<const Code>(std::move(code));
}

void Epilogue::Apply(float* data, int64_t stride, int64_t rows, int64_t columns) const {
  if (!code_ || columns == 0) return;
  if (!code_->generated) return Interpret(code_->portable, data, stride, rows, columns);
  void* const floats = data;
  code_->generated->function(&floats, &floats, columns, rows, stride);
}

}  // namespace graphopt::onednn
