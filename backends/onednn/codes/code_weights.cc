#include "backends/onednn/codes/code_weights.h"

#include <algorithm>
#include <numeric>

#include "backends/onednn/algorithms.h"
#include "backends/onednn/codes/rescaler.h"
#include "backends/onednn/elementwise/instruction_set.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/primitives/primitives.h"
#include "backends/onednn/simd/panel.h"
#include "backends/onednn/simd/transpose.h"
#include "ir/support/pages.h"
#include "ir/types/spill.h"

namespace graphopt::onednn {
namespace {

// The weights of each column side by side, as signed codes.
class ColumnReader {
 public:
  ColumnReader(const Node& node, const CodeWeights& shape)
      : weights_(node.operand(kCodeWeights)->constant()),
        flip_(weights_->dtype() == DType::kUint8 ? kSignBit : 0),
        channels_(node.As<CodeProduct>()->conv ? weights_->size(1) : shape.depth),
        taps_(shape.depth / channels_),
        padded_depth_(shape.padded_depth) {
    const bool lies_by_columns = node.As<CodeProduct>()->conv || node.As<CodeProduct>()->transposes_weights;
    column_stride_ = lies_by_columns ? shape.depth : 1;
    channel_stride_ = lies_by_columns ? taps_ : shape.columns;
  }

  // `length` columns, of which those after `count` are zeros.
  std::vector<int8_t> Read(int64_t first, int64_t count, int64_t length) const {
    std::vector<int8_t> codes(length * padded_depth_);
    const ColumnReader own = *this;
    const auto* source = static_cast<const uint8_t*>(weights_->data()) + first * column_stride_;
    for (int64_t line = 0; line < count * own.taps_; ++line) {
      const uint8_t* from = source + line / own.taps_ * own.column_stride_ + line % own.taps_;
      int8_t* const to = &codes[line / own.taps_ * own.padded_depth_ + line % own.taps_ * own.channels_];
      for (int64_t i = 0; i < own.channels_; ++i)
        to[i] = static_cast<int8_t>(from[i * own.channel_stride_] ^ own.flip_);
    }
    return codes;
  }

 private:
  const Tensor* weights_;
  uint8_t flip_;
  int64_t channels_;
  int64_t taps_;
  int64_t padded_depth_;
  int64_t column_stride_ = 0;
  int64_t channel_stride_ = 0;
};

// Whether two neighbours, each times a code of up to 255, may add up to more than 16 bits.
bool MaySaturate(const ColumnReader& reader, int64_t columns) {
  constexpr int64_t kAtOnce = 16;
  for (int64_t first = 0; first < columns; first += kAtOnce) {
    const std::vector<int8_t> codes = reader.Read(first, std::min(kAtOnce, columns - first), kAtOnce);
    for (size_t i = 0; i < codes.size(); i += 2) {
      if (std::abs(codes[i] + codes[i + 1]) > kLargestWeightPair) return true;
    }
  }
  return false;
}

dnnl::memory::desc DescribeMatrix(DType dtype, int64_t rows, int64_t columns) {
  return Describe(dtype, {rows, columns}, {columns, 1});
}

}  // namespace

std::vector<int32_t> IntsPerChannel(const Value* constant, int64_t channels, int64_t length) {
  std::vector<int32_t> numbers(length);
  const Sizes given = constant ? constant->constant()->ToInts() : Sizes{0};
  for (int64_t i = 0; i < channels; ++i) numbers[i] = static_cast<int32_t>(given[i % given.size()]);
  return numbers;
}

CodeWeights::CodeWeights(const Node& node, const CompileContext& context)
    : columns(node.result()->type().dim(node.As<CodeProduct>()->conv ? 1 : -1).value()),
      depth(CountOf(node.operand(kCodeWeights)) / columns),
      padded_depth(RoundUp(depth, 4)),
      has_vnni(NarrowInstructionsFor(VectorLanes()).vnni),
      takes_any_codes(has_vnni),
      panel_columns(PanelColumns()),
      panel_bytes(panel_columns * padded_depth) {
  const Tensor& weights = *node.operand(kCodeWeights)->constant();
  const ColumnReader reader(node, *this);
  takes_any_codes = takes_any_codes || !MaySaturate(reader, columns);

  // oneDNN's sums are only exact where pairs of products are.
  dnnl::memory::desc wanted;
  if (!node.op().RunsOn<Panels>() && takes_any_codes) {
    const CompileContext alone{1, context.weights};
    PrimitiveKernel kernel(node, alone);
    const dnnl::matmul::primitive_desc descriptor(Engine(), DescribeMatrix(DType::kUint8, kTileRows, padded_depth),
                                                  AnyLayout(DescribeMatrix(DType::kInt8, padded_depth, kTileColumns)),
                                                  DescribeMatrix(DType::kInt32, kTileRows, kTileColumns),
                                                  PrimitiveAttributes());
    wanted = descriptor.weights_desc();
    kernel.Add(descriptor, {{DNNL_ARG_SRC, PrimitiveKernel::Operand(0, descriptor.src_desc())},
                            {DNNL_ARG_WEIGHTS, PrimitiveKernel::Operand(1, wanted)},
                            {DNNL_ARG_DST, PrimitiveKernel::Result(0, descriptor.dst_desc())}});
    tiles = std::move(kernel).Finish();
    panel_columns = kTileColumns;
    panel_bytes = RoundUp(static_cast<int64_t>(wanted.get_size()), kBufferAlignment);
  }

  const int64_t count = CeilDiv(columns, panel_columns), length = count * panel_columns;
  const auto pack = [&](int64_t index, int8_t* panel, int32_t* column_sums) {
    const int64_t own = std::min(panel_columns, columns - index * panel_columns);
    std::vector<int8_t> codes = reader.Read(index * panel_columns, own, panel_columns);
    for (int64_t i = 0; i < own; ++i)
      column_sums[i] = std::accumulate(&codes[i * padded_depth], &codes[i * padded_depth] + depth, 0);
    const int64_t width = RoundUp(own, VectorLanes());
    if (!tiles) return TransposeWords(codes.data(), padded_depth / 4, panel, width, padded_depth / 4, width);
    dnnl::memory from(Describe(DType::kInt8, {padded_depth, kTileColumns}, {1, padded_depth}), Engine(), codes.data());
    dnnl::memory to(wanted, Engine(), panel);
    ReorderNow(from, to, 1);
  };
  const Sizes layout = {columns, panel_columns, node.As<CodeProduct>()->transposes_weights};
  packed = context.weights.Get(weights, FormOf("codes", layout) + (tiles ? Spell(wanted) : ""), [&] {
    Tensor made = AllocateAligned(DType::kInt8, {count * panel_bytes + length * int64_t{sizeof(int32_t)}});
    int8_t* const bytes = made.mutable_values<int8_t>().data();
    auto* const column_sums = reinterpret_cast<int32_t*>(bytes + count * panel_bytes);
    ParallelFor(tiles ? 1 : ThreadsFor(weights.num_bytes(), context.threads), count,
                [&](int64_t begin, int64_t end, int) {
                  for (int64_t i = begin; i < end; ++i)
                    pack(i, bytes + i * panel_bytes, column_sums + i * panel_columns);
                });
    return made;
  });
  ReleasePages(weights);
  panels = packed.values<int8_t>().data();
  sums = reinterpret_cast<const int32_t*>(panels + count * panel_bytes);
  offsets = IntsPerChannel(node.operand(kOffsets), columns, length);
  zeros = IntsPerChannel(node.operand(kWeightZeros), columns, length);
  for (int64_t i = 0; weights.dtype() == DType::kUint8 && i < columns; ++i) zeros[i] -= kSignBit;
  if (std::ranges::count(zeros, 0) == length) zeros.clear();
}

}  // namespace graphopt::onednn
