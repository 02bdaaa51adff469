#include "backends/onednn/matmul/multiplier.h"

#include "lowering/fusion/fused_ops.h"

namespace graphopt::onednn {
namespace {

// One block of rows and one panel, each this deep at most, stay in the second-level cache together.
constexpr int64_t kMaxDepth = 512;
constexpr int64_t kBlockFloats = int64_t{96} << 10U;
// Where the weights are small enough to stay there instead, the rows of a block stay in the first-level cache.
constexpr int64_t kCachedWeights = int64_t{96} << 10U;
constexpr int64_t kSmallBlockFloats = int64_t{4} << 10U;
// Narrow weights are widened in registers for each tile of rows, or for more rows than this once, into scratch memory.
constexpr int64_t kMostRowsOnNarrow = 4 * kPanelRows;

// `total` in the fewest equal parts of at most `most`, which are multiples of `multiple`.
int64_t EvenPart(int64_t total, int64_t most, int64_t multiple) {
  return RoundUp(CeilDiv(total, CeilDiv(total, most)), multiple);
}

}  // namespace

bool MayNarrow(int64_t weights) { return weights > kCachedWeights; }

Multiplier::Multiplier(MatrixProduct product, const Operands& operands, int shares, const CompileContext& context)
    : p_(std::move(product)),
      has_bias_(operands.has_bias),
      has_residual_(operands.has_residual),
      shares_(shares),
      // One tile of rows reads each weight once, so it takes them in the order of memory.
      slab_(p_.rows <= kPanelRows && operands.weights && !p_.make_left ? p_.depth : EvenPart(p_.depth, kMaxDepth, 1)) {
  const bool is_small = p_.depth * p_.columns <= kCachedWeights;
  if (operands.weights && p_.batches.back().right == 0) {
    packed_ = PackMatrix(*operands.weights, p_.right_row_stride, p_.right_column_stride, p_.depth, p_.columns, context,
                         p_.taps, MayNarrow(p_.depth * p_.columns));
    packed_data_ = static_cast<const char*>(packed_.data());
    element_bytes_ = ElementSize(packed_.dtype());
  }
  const bool weights_stay = packed_data_ && is_small;
  block_ = EvenPart(p_.rows, std::max((weights_stay ? kSmallBlockFloats : kBlockFloats) / slab_, 2 * kPanelRows),
                    kPanelRows);
  // A thread that had one task more than another would keep it waiting.
  const auto is_even = [&] { return Tasks() % shares_ == 0 || Tasks() >= 16 * shares_; };
  for (int64_t blocks = Blocks(); block_ > kPanelRows && !is_even();)
    block_ = RoundUp(CeilDiv(p_.rows, ++blocks), kPanelRows);
  blocks_ = Blocks();
  tasks_ = Tasks();
  widens_ = is_narrow() && std::min(block_, p_.rows) > kMostRowsOnNarrow;
  made_floats_ = p_.make_left ? RoundUp(block_ * slab_, lanes_) : 0;
  scratch_floats_ = made_floats_ + (widens_ || !is_packed() ? slab_ * panel_columns_ : 0);
}

std::string Multiplier::implementation() const {
  if (!is_packed()) return "panels, packed on each run";
  return is_narrow() ? absl::StrCat("panels of ", Name(packed_.dtype())) : "panels";
}

absl::Status Multiplier::operator()(const Buffers& buffers) const {
  ParallelFor(shares_, shares_, [&](int64_t /*begin*/, int64_t /*end*/, int share) { RunShare(buffers, share); });
  return absl::OkStatus();
}

void Multiplier::RunShare(const Buffers& buffers, int share, const Multiplier* next) const {
  const void* last_fetch =
      next && next->is_packed() ? next->PackedPanel(next->FirstTask(share) % next->panels_, 0) : nullptr;
  for (int64_t first = 0; first < p_.depth; first += slab_) RunSlab(buffers, first, share, last_fetch);
}

void Multiplier::RunSlab(const Buffers& buffers, int64_t first, int share, const void* last_fetch) const {
  const int64_t begin = FirstTask(share), end = FirstTask(share + 1);
  const int64_t depth = std::min(slab_, p_.depth - first);
  const bool is_last = first + depth == p_.depth;
  const int64_t first_panel = begin % panels_;
  float* const made = static_cast<float*>(buffers.scratch) + share * scratch_floats_;
  float* const own_panel = made + made_floats_;
  int64_t panel = first_panel;
  int64_t block = begin / panels_ % blocks_;
  int64_t batch = begin / panels_ / blocks_;
  for (int64_t task = begin; task < end; ++task) {
    const int64_t row = block * block_;
    const int64_t column = panel * panel_columns_;
    const int64_t place = (batch * p_.rows + row) * p_.result_stride + column;
    PanelProduct product{.rows = std::min(block_, p_.rows - row),
                         .columns = ColumnsOf(panel),
                         .depth = depth,
                         .left = buffers.operand(kInput) + p_.batches[batch].left + row * p_.left_stride + first,
                         .left_stride = p_.left_stride,
                         .result = buffers.result() + place,
                         .result_stride = p_.result_stride};
    if (p_.make_left) {
      if (task == begin || panel == 0) p_.make_left(buffers, {row, product.rows, first, depth}, made);
      product.left = made;
      product.left_stride = depth;
    }
    if (first > 0) product.addend = product.result;
    if (first == 0 && has_residual_) product.addend = buffers.operand(kResidual) + place;
    if (first == 0 && has_bias_) product.bias = buffers.operand(kBias) + column;
    if (is_last) product.epilogue = &p_.epilogue;
    const int64_t next_panel = panel + 1 < panels_ ? panel + 1 : 0;
    if (is_packed()) {
      product.panel = PackedPanel(panel, first);
      if (task + 1 < end) product.next_panel = PackedPanel(next_panel, first);
      if (task + 1 == end) product.next_panel = is_last ? last_fetch : PackedPanel(first_panel, first + depth);
      if (widens_) {
        WidenPanel(std::exchange(product.panel, own_panel), depth * WidthOf(panel), packed_.dtype(), own_panel);
      } else {
        product.panel_type = packed_.dtype();
      }
    } else {
      const int64_t corner = p_.batches[batch].right + first * p_.right_row_stride + column * p_.right_column_stride;
      PackPanel(buffers.operand(kWeights) + corner, p_.right_row_stride, p_.right_column_stride, depth, product.columns,
                1, own_panel);
      product.panel = own_panel;
    }
    MultiplyPanel(product);
    panel = next_panel;
    if (panel == 0 && ++block == blocks_) block = 0, ++batch;
  }
}

}  // namespace graphopt::onednn
