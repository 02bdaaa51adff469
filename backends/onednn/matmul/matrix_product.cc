#include "backends/onednn/matmul/matrix_product.h"

#include "backends/onednn/matmul/multiplier.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/panel.h"
#include "ir/support/pages.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::onednn {

int ThreadsForProduct(int64_t multiplications, int64_t weights, int threads) {
  // A core moves a byte in about the time of four multiplications.
  return ThreadsFor(multiplications / 4 + weights * int64_t{sizeof(float)}, threads);
}

Tensor PackMatrix(const Tensor& matrix, int64_t row_stride, int64_t column_stride, int64_t depth, int64_t columns,
                  const CompileContext& context, int64_t taps, Narrowing narrowing) {
  const int64_t width = PanelColumns();
  const std::string form =
      FormOf("panels", {row_stride, column_stride, depth, width, taps, static_cast<int64_t>(narrowing)});
  return context.weights.Get(matrix, form, [&] {
    const char* source = matrix.bytes().data();
    const bool pairs = narrowing == Narrowing::kToPairs;
    DType type = pairs ? DType::kBfloat16 : DType::kFloat32;
    if (narrowing == Narrowing::kIfExact) type = NarrowestExactType(source, matrix.num_elements());
    Tensor packed = AllocateAligned(type, {RoundUp(columns, VectorLanes()), RoundUp(depth, pairs ? 2 : 1)});
    char* const panels = static_cast<char*>(packed.mutable_data());
    const int threads = ThreadsFor(matrix.num_bytes(), context.threads);
    std::vector<float> unnarrowed(type == DType::kFloat32 ? 0 : threads * depth * width);
    const auto pack = [&](int64_t column, int thread) {
      const int64_t count = std::min(width, columns - column), padded = RoundUp(count, VectorLanes());
      void* const panel = panels + column * packed.size(1) * ElementSize(type);
      float* const floats = unnarrowed.empty() ? static_cast<float*>(panel) : &unnarrowed[thread * depth * width];
      for (int64_t tap = 0; tap < taps; ++tap) {
        PackPanel(source + (column * column_stride + tap * row_stride) * sizeof(float), taps * row_stride,
                  column_stride, depth / taps, count, 1, floats + tap * (depth / taps) * padded);
      }
      if (pairs) return PairPanel(floats, depth, padded, panel);
      if (!unnarrowed.empty()) NarrowPanel(floats, depth * padded, type, panel);
    };
    ParallelFor(threads, CeilDiv(columns, width), [&](int64_t begin, int64_t end, int thread) {
      for (int64_t panel = begin; panel < end; ++panel) pack(panel * width, thread);
    });
    return packed;
  });
}

Kernel CompileMatrixProduct(const Node& node, MatrixProduct product, const CompileContext& context) {
  const int threads = ThreadsForProduct(std::ssize(product.batches) * product.rows * product.columns * product.depth,
                                        product.columns * product.depth, context.threads);
  const bool has_residual = node.operand(kResidual) != nullptr;
  Multiplier multiplier(std::move(product),
                        {node.operand(kWeights)->constant(), node.operand(kBias) != nullptr, has_residual}, threads,
                        context);
  const bool is_packed = multiplier.is_packed();
  Kernel kernel = KernelOfShares(std::move(multiplier));
  if (has_residual) kernel.may_overwrite = {kResidual};
  if (is_packed) kernel.unread = {kWeights};
  return kernel;
}

}  // namespace graphopt::onednn
