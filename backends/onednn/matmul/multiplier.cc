#include "backends/onednn/matmul/multiplier.h"

#include "lowering/fusion/fused_ops.h"

namespace graphopt::onednn {
namespace {

// One block of rows and one panel, each this deep at most, stay in the second-level cache together.
constexpr int64_t kMaxDepth = 512;
constexpr int64_t kBlockFloats = int64_t{96} << 10U;
// Where the weights are small enough to stay there too, blocks are smaller, which leaves room for their results.
constexpr int64_t kCachedWeights = int64_t{96} << 10U;
constexpr int64_t kSmallBlockFloats = int64_t{24} << 10U;
// Narrow weights are widened in registers for each tile of rows, or for more rows than this once, into scratch memory.
constexpr int64_t kMostRowsOnNarrow = 4 * kPanelRows;

}  // namespace

bool MayNarrow(int64_t weights) { return weights > kCachedWeights; }

Multiplier::Multiplier(MatrixProduct product, const Operands& operands, int shares, const CompileContext& context)
    : p_(std::move(product)), has_bias_(operands.has_bias), has_residual_(operands.has_residual) {
  if (operands.weights && p_.batches.back().right == 0) {
    pairs_ = context.pairs;
    const Narrowing narrowing = pairs_ != Pairs::kNone
                                    ? Narrowing::kToPairs
                                    : (MayNarrow(p_.depth * p_.columns) ? Narrowing::kIfExact : Narrowing::kNever);
    packed_ = PackMatrix(*operands.weights, p_.right_row_stride, p_.right_column_stride, p_.depth, p_.columns, context,
                         p_.taps, narrowing);
    packed_data_ = static_cast<const char*>(packed_.data());
    packed_depth_ = packed_.size(1);
    element_bytes_ = ElementSize(packed_.dtype());
  }
  const bool is_paired = pairs_ != Pairs::kNone;
  // One tile of rows reads each weight once, so it takes them in the order of memory.
  const bool is_one_slab = p_.rows <= kPanelRows && operands.weights && !p_.make_left;
  slab_ = is_one_slab ? p_.depth : EvenPart(p_.depth, kMaxDepth, is_paired ? 2 : 1);
  const bool weights_stay = is_packed() && p_.depth * p_.columns <= kCachedWeights;
  const int64_t most_rows = std::max((weights_stay ? kSmallBlockFloats : kBlockFloats) / slab_, 2 * kPanelRows);
  grid_ = TaskGrid({p_.rows, p_.columns, most_rows, kPanelRows, panel_columns_, std::ssize(p_.batches),
                    CeilDiv(p_.depth, slab_), !p_.make_left && !is_paired},
                   shares);
  widens_ = is_narrow() && !is_paired && std::min(grid_.block_rows(), p_.rows) > kMostRowsOnNarrow;
  made_floats_ = p_.make_left ? RoundUp(grid_.block_rows() * slab_, lanes_) : 0;
  scratch_floats_ = made_floats_ + (widens_ || !is_packed() ? slab_ * panel_columns_ : 0) +
                    (is_paired ? RoundUp(grid_.block_rows() * CeilDiv(slab_, 2), lanes_) : 0);
}

std::string Multiplier::implementation() const {
  if (!is_packed()) return "panels, packed on each run";
  if (pairs_ != Pairs::kNone) return "panels, rounded to bfloat16";
  return is_narrow() ? absl::StrCat("panels of ", Name(packed_.dtype())) : "panels";
}

// The piece of the next panel that this task fetches.
const void* Multiplier::NextPanel(const TaskGrid::Task& task, int share, const void* last_fetch) const {
  const int64_t first = task.slab * slab_;
  const void* next = last_fetch;
  if (!task.is_last) next = PackedPanel(grid_.PanelAfter(task.panel), first);
  if (task.is_last && first + slab_ < p_.depth) next = PackedPanel(grid_.FirstPanel(share), first + slab_);
  const int64_t piece = slab_ * WidthOf(task.panel) * element_bytes_ / grid_.parts();
  return next ? static_cast<const char*>(next) + task.part * piece : nullptr;
}

void Multiplier::PrepareLeft(const Buffers& buffers, const TaskGrid::Task& task, int64_t first, float* made,
                             PanelProduct& product) const {
  if (p_.make_left) {
    if (task.starts_block) p_.make_left(buffers, {task.row, task.rows, first, product.depth}, made);
    product.left = made;
    product.left_stride = product.depth;
  }
  if (pairs_ == Pairs::kNone) return;
  float* const paired = made + made_floats_;
  if (task.starts_block) PairRows(product.left, product.left_stride, task.rows, product.depth, paired);
  product.left = paired;
  product.left_stride = product.depth = CeilDiv(product.depth, 2);
  product.pairs = pairs_;
}

void Multiplier::RunShare(const Buffers& buffers, Claims& claims, int share, Claims::Whose whose,
                          const void* last_fetch) const {
  float* const made = static_cast<float*>(buffers.scratch) + share * scratch_floats_;
  float* const own_panel = made + made_floats_;
  grid_.ForEachTask(claims, share, whose, [&](const TaskGrid::Task& task) {
    const int64_t first = task.slab * slab_, depth = std::min(slab_, p_.depth - first);
    const MatrixProduct::Batch& batch = p_.batches[task.batch];
    const int64_t place = (task.batch * p_.rows + task.row) * p_.result_stride + task.column;
    PanelProduct product{.rows = task.rows,
                         .columns = task.columns,
                         .depth = depth,
                         .left = buffers.operand(kInput) + batch.left + task.row * p_.left_stride + first,
                         .left_stride = p_.left_stride,
                         .result = buffers.result() + place,
                         .result_stride = p_.result_stride};
    PrepareLeft(buffers, task, first, made, product);
    if (first > 0) product.addend = product.result;
    if (first == 0 && has_residual_) product.addend = buffers.operand(kResidual) + place;
    if (first == 0 && has_bias_) product.bias = buffers.operand(kBias) + task.column;
    if (first + depth == p_.depth) product.epilogue = &p_.epilogue;
    product.panel = own_panel;
    if (is_packed()) {
      product.next_panel = NextPanel(task, share, last_fetch);
      product.next_parts = grid_.parts();
    }
    if (is_packed() && !widens_) {
      product.panel = PackedPanel(task.panel, first);
      product.panel_type = packed_.dtype();
    } else if (widens_ && task.starts_panel) {
      WidenPanel(PackedPanel(task.panel, first), depth * WidthOf(task.panel), packed_.dtype(), own_panel);
    } else if (task.starts_panel) {
      const int64_t corner = batch.right + first * p_.right_row_stride + task.column * p_.right_column_stride;
      PackPanel(buffers.operand(kWeights) + corner, p_.right_row_stride, p_.right_column_stride, depth, task.columns, 1,
                own_panel);
    }
    MultiplyPanel(product);
  });
}

}  // namespace graphopt::onednn
