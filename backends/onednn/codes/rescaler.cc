#include "backends/onednn/codes/rescaler.h"

#include <algorithm>

namespace graphopt::onednn {
namespace {

TileView ViewAt(TileView view, const void* matrix, int64_t row, int64_t column) {
  const int64_t bytes = view.kind == TileView::Kind::kCodes ? 1 : sizeof(float);
  view.data = const_cast<char*>(static_cast<const char*>(matrix)) + (row * view.stride + column) * bytes;
  return view;
}

}  // namespace

TileView Rescaler::ViewOf(DType dtype, int64_t zero, int64_t stride) {
  const uint8_t flip = dtype == DType::kInt8 ? kSignBit : 0;
  return {dtype == DType::kFloat32 ? TileView::Kind::kFloats : TileView::Kind::kCodes, nullptr, stride, flip,
          static_cast<int32_t>(zero + flip)};
}

Rescaler::Rescaler(const Node& node, const Rescaling& rescaling, int64_t columns, const CompileContext& context)
    : result_(ViewOf(rescaling.dtype(), rescaling.zero_point(), columns)) {
  const auto spread = [&](const PerChannel& numbers) {
    return numbers.size() == 1 ? PerChannel(columns, numbers[0]) : numbers;
  };
  const DType other = node.operand(kOther) ? node.operand(kOther)->type().dtype : DType::kFloat32;
  stages_ = context.weights.Once("rescaling", [&] {
    std::vector<Stage> stages;
    for (const Rescaling::Stage& stage : rescaling.stages()) {
      const Rescale rescale{.meeting = stage.meeting,
                            .other = ViewOf(other, stage.other.zero, columns),
                            .other_scale = stage.other.scale,
                            .low = stage.low,
                            .high = stage.high,
                            .rounds = stage.rounds};
      stages.push_back({spread(stage.scale), spread(stage.shift), rescale, Epilogue(stage.activation)});
    }
    return stages;
  });
}

void Rescaler::ScalesTimes(float factor, float* scales) const {
  std::ranges::transform(stages_->front().scales, scales, [factor](float scale) { return factor * scale; });
}

void Rescaler::operator()(const Buffers& buffers, const Tile& tile) const {
  const TileView work{TileView::Kind::kFloats, tile.work, tile.work_stride};
  for (const Stage& stage : *stages_) {
    Rescale r = stage.rescale;
    r.rows = tile.rows, r.columns = tile.columns;
    r.scales = &stage.scales[tile.column], r.shifts = &stage.shifts[tile.column];
    if (tile.scales && &stage == &stages_->front()) r.scales = tile.scales + tile.column;
    r.from = &stage == &stages_->front() ? tile.from : work;
    r.to = &stage == &stages_->back() ? ViewAt(result_, buffers.results[0], tile.row, tile.column) : work;
    if (r.meeting != Meeting::kNone) r.other = ViewAt(r.other, buffers.operands[kOther], tile.row, tile.column);
    RescaleTile(r);
    stage.epilogue.Finish(static_cast<float*>(r.to.data), r.to.stride, r.rows, r.columns);
  }
}

}  // namespace graphopt::onednn
