// Conversions between float32 and 8-bit codes, in any layout.
#include "backends/onednn/matmul/quantization.h"

#include <algorithm>

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/codes.h"
#include "graphopt/ir/ops/quantization.h"

namespace graphopt::onednn {
namespace {

int ThreadsForCoding(const Node& node, const CompileContext& context) {
  return ThreadsFor(CountOf(node.result()) * int64_t{sizeof(float) + 1}, context.threads);
}

absl::Status SupportsCoding(const Node& node) {
  const auto* quantize = node.As<ops::QuantizeLinear>();
  const Value* reals = quantize ? node.operand(0) : node.result();
  if (!HoldsByteCodes(quantize ? node.result() : node.operand(0)))
    return Unsupported("its codes are not 8-bit integers");
  if (reals->type().dtype != DType::kFloat32 || node.operand(1)->type().dtype != DType::kFloat32 ||
      (quantize && quantize->precision != DType::kUndefined && quantize->precision != DType::kFloat32)) {
    return Unsupported("it does not compute in float32");
  }
  const int64_t block_size = quantize ? quantize->block_size : node.As<ops::DequantizeLinear>()->block_size;
  return block_size == 0 ? absl::OkStatus() : Unsupported("it has a scale for each block");
}

// The tensor is cut into runs of memory, along which either the scale stays or each element has the next.
absl::StatusOr<Kernel> CompileCoding(const Node& node, const CompileContext& context) {
  const auto* quantize = node.As<ops::QuantizeLinear>();
  const int64_t count = CountOf(node.result());
  const int64_t scales = CountOf(node.operand(1));
  const int64_t axis = quantize ? quantize->axis : node.As<ops::DequantizeLinear>()->axis;
  const int64_t inner = scales == 1 ? count : Strides(*node.result())[axis];
  const bool varies = scales > 1 && inner == 1;
  const int64_t run = varies ? scales : inner;
  const bool is_signed = (quantize ? node.result() : node.operand(0))->type().dtype == DType::kInt8;
  const bool has_zero_point = node.operand(2) != nullptr;
  const auto convert = [=](const Buffers& buffers, int64_t at, int64_t length) {
    const int64_t scale = at / inner % scales;
    const Coding coding{is_signed, varies, buffers.operand(1) + scale,
                        has_zero_point ? buffers.operand<uint8_t>(2) + scale : nullptr};
    quantize ? Quantize(coding, buffers.operand(0) + at, length, buffers.result<uint8_t>() + at)
             : Dequantize(coding, buffers.operand<uint8_t>(0) + at, length, buffers.result() + at);
  };
  return Kernel{"codes", [=, threads = ThreadsForCoding(node, context)](const Buffers& buffers) {
                  ParallelFor(threads, count, [&](int64_t begin, int64_t end, int) {
                    for (int64_t at = begin; at < end; at += run - at % run)
                      convert(buffers, at, std::min(run - at % run, end - at));
                  });
                  return absl::OkStatus();
                }};
}

NodeLayouts DynamicLayouts(const Node& node) { return {{node.operand(0)->layout()}, {node.operand(0)->layout()}}; }

absl::StatusOr<Kernel> CompileDynamic(const Node& node, const CompileContext& context) {
  const int threads = ThreadsForCoding(node, context);
  const auto run = [threads, count = CountOf(node.result()), results = node.num_results()](const Buffers& buffers) {
    const float* x = buffers.operand(0);
    auto* parts = static_cast<Interval*>(buffers.scratch);
    std::fill_n(parts, threads, Interval{});
    ParallelFor(threads, count, [&](int64_t begin, int64_t end, int thread) {
      parts[thread] = IntervalAroundZero(x + begin, end - begin);
    });
    const float least = std::ranges::min_element(parts, parts + threads, {}, &Interval::least)->least;
    const float most = std::ranges::max_element(parts, parts + threads, {}, &Interval::most)->most;
    const float scale = least == most ? 1 : (most - least) / UINT8_MAX;
    const float below_zero = -least;
    uint8_t zero_point = 0;
    Quantize({.scales = &scale}, &below_zero, 1, &zero_point);
    ParallelFor(threads, count, [&](int64_t begin, int64_t end, int) {
      Quantize({.scales = &scale, .zero_points = &zero_point}, x + begin, end - begin,
               buffers.result<uint8_t>() + begin);
    });
    if (results > 1) *buffers.result(1) = scale;
    if (results > 2) *buffers.result<uint8_t>(2) = zero_point;
    return absl::OkStatus();
  };
  return Kernel{"codes", run, threads * int64_t{sizeof(Interval)}};
}

}  // namespace

KernelFamily QuantizationKernels() {
  return {{Ops<ops::QuantizeLinear, ops::DequantizeLinear>(), SupportsCoding, LikeFirstOperand, CompileCoding},
          {Ops<ops::DynamicQuantizeLinear>(), Always, DynamicLayouts, CompileDynamic}};
}

}  // namespace graphopt::onednn
