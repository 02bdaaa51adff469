#include "backends/onednn/movement/into_concat.h"

#include "backends/onednn/algorithms.h"
#include "backends/onednn/conv/depthwise_block.h"
#include "backends/onednn/conv/scaled_conv.h"
#include "backends/onednn/kernels.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/ir/ops/resize.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/lowering/layouts.h"
#include "ir/graph/only_user.h"

namespace graphopt::onednn {
namespace {

bool CanSpacePixels(const Node& node) {
  if (const auto* conv = node.As<FusedConv>()) {
    const bool is_ours = conv->algorithm == kWinograd || conv->algorithm == kPanels || conv->algorithm == kPatches;
    return is_ours && !node.operand(kResidual);
  }
  if (node.Is<DepthwiseBlock, ScaledConv>()) return node.num_results() == 1 && !node.operand(kResidual);
  if (!node.Is<ops::Resize, ops::Pad>() || !HasKernel(node).ok()) return false;
  // These two make a row at a time, which is one of pixels if the width changes and the channels do not.
  const Type& from = node.operand(0)->type();
  const Type& to = node.result()->type();
  const std::optional<ops::PadAmounts> pads = node.Is<ops::Pad>() ? ops::ResolvePad(node) : std::nullopt;
  return from.dim(3) != to.dim(3) && from.dim(1) == to.dim(1) && (!pads || pads->begin[1] == 0);
}

}  // namespace

bool IsWrittenIntoConcat(const Value* value) {
  if (!value->producer() || !OnlyUser(value) || value->type().dtype != DType::kFloat32) return false;
  const auto* concat = OnlyUser(value)->As<ops::Concat>();
  return concat && concat->axis == 1 && value->layout() == ChannelsLast(4) && CanSpacePixels(*value->producer());
}

int64_t PixelStride(const Value* value) {
  return (IsWrittenIntoConcat(value) ? OnlyUser(value)->result() : value)->type().dim(1).value();
}

RowWriter::RowWriter(const Value* result, int64_t row_bytes) : row_bytes_(row_bytes) {
  if (!IsWrittenIntoConcat(result)) return;
  pixel_bytes_ = result->type().dim(1).value() * int64_t{sizeof(float)};
  stride_bytes_ = PixelStride(result) * int64_t{sizeof(float)};
}

void RowWriter::Close(char* result, int64_t row, const char* scratch) const {
  if (pixel_bytes_ == 0) return;
  const int64_t pixels = row_bytes_ / pixel_bytes_;
  CopyRuns(scratch, pixel_bytes_, result + row * pixels * stride_bytes_, stride_bytes_, pixel_bytes_, pixels);
}

}  // namespace graphopt::onednn
