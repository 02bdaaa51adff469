// Conversions between float32 and 8-bit codes, in any layout.
#include "backends/onednn/codes/quantization.h"

#include <algorithm>

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/codes/conversions.h"
#include "graphopt/ir/ops/quantization.h"
#include "ir/support/pages.h"

namespace graphopt::onednn {
namespace {

int ThreadsForCoding(int64_t count, int threads) { return ThreadsFor(count * int64_t{sizeof(float) + 1}, threads); }

int64_t BlockSizeOf(const Node& node) {
  const auto* quantize = node.As<ops::QuantizeLinear>();
  const int64_t size = quantize ? quantize->block_size : node.As<ops::DequantizeLinear>()->block_size;
  return IsOneElement(node.operand(1)) ? 0 : size;
}

// Narrower codes take a byte each, and so are read as bytes.
absl::Status SupportsCoding(const Node& node) {
  const DType given = node.operand(0)->type().dtype;
  const bool has_bytes =
      node.Is<ops::QuantizeLinear>() ? HoldsByteCodes(node.result()) : IsInteger(given) && ElementSize(given) == 1;
  return has_bytes ? CodesFloats(node) : Unsupported("its codes are not 8-bit integers");
}

NodeLayouts CodingLayouts(const Node& node) { return BlockSizeOf(node) > 0 ? NodeLayouts{} : LikeFirstOperand(node); }

// The tensor is cut into runs of memory, along which either the scale stays or each element has the next.
absl::StatusOr<Kernel> CompileCoding(const Node& node, const CompileContext& context) {
  const auto* quantize = node.As<ops::QuantizeLinear>();
  const int64_t count = CountOf(node.result());
  const int64_t scales = CountOf(node.operand(1));
  const int64_t axis = quantize ? quantize->axis : node.As<ops::DequantizeLinear>()->axis;
  const int64_t inner = scales == 1 ? count : Strides(*node.result())[axis];
  const int64_t length = scales == 1 ? 1 : SizesOf(node.result())[axis], block = BlockSizeOf(node);
  const bool varies = scales > 1 && (block > 0) != (inner == 1);
  const bool is_signed = !IsUnsigned((quantize ? node.result() : node.operand(0))->type().dtype);
  const bool has_zero_point = node.operand(2) != nullptr;
  // Returns the length of the run.
  const auto convert = [=](const Buffers& buffers, int64_t at, int64_t most) {
    const int64_t place = at / inner % length;
    int64_t scale = place, run = inner == 1 ? length - place : inner - at % inner;
    if (block > 0) scale = (at / inner / length * CeilDiv(length, block) + place / block) * inner + at % inner;
    if (block > 0 && inner == 1) run = std::min(run, block - place % block);
    run = std::min(run, most);
    const Coding coding{is_signed, varies, buffers.operand(1) + scale,
                        has_zero_point ? buffers.operand<uint8_t>(2) + scale : nullptr};
    quantize ? Quantize(coding, buffers.operand(0) + at, run, buffers.result<uint8_t>() + at)
             : Dequantize(coding, buffers.operand<uint8_t>(0) + at, run, buffers.result() + at);
    return run;
  };
  return Kernel{"codes", [=, threads = ThreadsForCoding(count, context.threads)](const Buffers& buffers) {
                  ParallelFor(threads, count, [&](int64_t begin, int64_t end, int) {
                    for (int64_t at = begin; at < end;) at += convert(buffers, at, end - at);
                  });
                  return absl::OkStatus();
                }};
}

NodeLayouts DynamicLayouts(const Node& node) { return {{node.operand(0)->layout()}, {node.operand(0)->layout()}}; }

absl::StatusOr<Kernel> CompileDynamic(const Node& node, const CompileContext& context) {
  const DynamicQuantizer quantize(CountOf(node.result()), context.threads);
  const auto run = [quantize, results = node.num_results()](const Buffers& buffers) {
    const auto [scale, zero_point] = quantize(buffers.operand(0), buffers.result<uint8_t>(), buffers.scratch);
    if (results > 1) *buffers.result(1) = scale;
    if (results > 2) *buffers.result<uint8_t>(2) = zero_point;
    return absl::OkStatus();
  };
  return Kernel{"codes", run, quantize.scratch_bytes()};
}

}  // namespace

absl::Status CodesFloats(const Node& node) {
  const auto* quantize = node.As<ops::QuantizeLinear>();
  const Value* reals = quantize ? node.operand(0) : node.result();
  const bool is_float32 =
      reals->type().dtype == DType::kFloat32 && node.operand(1)->type().dtype == DType::kFloat32 &&
      (!quantize || quantize->precision == DType::kUndefined || quantize->precision == DType::kFloat32);
  return is_float32 ? absl::OkStatus() : Unsupported("it does not compute in float32");
}

DynamicQuantizer::DynamicQuantizer(int64_t count, int threads)
    : count_(count), threads_(ThreadsForCoding(count, threads)) {}

int64_t DynamicQuantizer::scratch_bytes() const {
  return RoundUp(threads_ * int64_t{sizeof(Interval)}, kBufferAlignment);
}

std::pair<float, uint8_t> DynamicQuantizer::operator()(const float* x, uint8_t* codes, void* scratch) const {
  auto* parts = static_cast<Interval*>(scratch);
  std::fill_n(parts, threads_, Interval{});
  ParallelFor(threads_, count_, [&](int64_t begin, int64_t end, int thread) {
    parts[thread] = IntervalAroundZero(x + begin, end - begin);
  });
  const float least = std::ranges::min_element(parts, parts + threads_, {}, &Interval::least)->least;
  const float most = std::ranges::max_element(parts, parts + threads_, {}, &Interval::most)->most;
  const float scale = least == most ? 1 : (most - least) / UINT8_MAX;
  const float below_zero = -least;
  uint8_t zero_point = 0;
  Quantize({.scales = &scale}, &below_zero, 1, &zero_point);
  ParallelFor(threads_, count_, [&](int64_t begin, int64_t end, int) {
    Quantize({.scales = &scale, .zero_points = &zero_point}, x + begin, end - begin, codes + begin);
  });
  return {scale, zero_point};
}

KernelFamily QuantizationKernels() {
  return {{Ops<ops::QuantizeLinear, ops::DequantizeLinear>(), SupportsCoding, CodingLayouts, CompileCoding},
          {Ops<ops::DynamicQuantizeLinear>(), Always, DynamicLayouts, CompileDynamic}};
}

}  // namespace graphopt::onednn
