#include "backends/onednn/movement/spaced_pixels.h"

#include "backends/onednn/simd/rows.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/lowering/layouts.h"
#include "ir/ops/common/resolved.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::onednn {
namespace {

bool IsChannelsOfResult(const Node& node, const Value& part, int64_t axis) {
  return node.num_results() == 1 && &part == node.result() && part.type().dtype == DType::kFloat32 && axis == 1 &&
         part.layout() == ChannelsLast(4);
}

}  // namespace

bool SpacesPixels(const Node& node, const Value& part, int64_t axis) {
  return IsChannelsOfResult(node, part, axis) && !node.operand(kResidual);
}

bool SpacesRowsOfPixels(const Node& node, const Value& part, int64_t axis) {
  if (!IsChannelsOfResult(node, part, axis)) return false;
  // A row is one of pixels if the width changes and the channels do not.
  const Type& from = node.operand(0)->type();
  const std::optional<ops::PadAmounts> pads = node.Is<ops::Pad>() ? ops::ResolvePad(node) : std::nullopt;
  return from.dim(3).Equals(part.type().dim(3)) == Answer::kNo && from.dim(1) == part.type().dim(1) &&
         (!node.Is<ops::Pad>() || (pads && pads->begin[1] == 0));
}

int64_t PixelStride(const Value* value) {
  return (value->strided_layout() ? value->strided_layout()->strides.back() : value->type().dim(1)).value();
}

RowWriter::RowWriter(const Value* result, int64_t row_bytes) : row_bytes_(row_bytes) {
  if (!result->strided_layout()) return;
  pixel_bytes_ = result->type().dim(1).value() * int64_t{sizeof(float)};
  stride_bytes_ = PixelStride(result) * int64_t{sizeof(float)};
}

void RowWriter::Close(char* result, int64_t row, const char* scratch) const {
  if (pixel_bytes_ == 0) return;
  const int64_t pixels = row_bytes_ / pixel_bytes_;
  CopyRuns(scratch, pixel_bytes_, result + row * pixels * stride_bytes_, stride_bytes_, pixel_bytes_, pixels);
}

}  // namespace graphopt::onednn
