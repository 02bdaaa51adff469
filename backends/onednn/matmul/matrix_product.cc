#include "backends/onednn/matmul/matrix_product.h"

#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/panel.h"
#include "ir/support/pages.h"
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

// A task is one block of rows times one panel. Each thread has a run of tasks, and goes through them once for each
// slab of the depth.
class Multiplier {
 public:
  Multiplier(const Node& node, MatrixProduct product, const CompileContext& context)
      : p_(std::move(product)),
        has_bias_(node.operand(kBias) != nullptr),
        has_residual_(node.operand(kResidual) != nullptr),
        threads_(ThreadsForProduct(std::ssize(p_.batches) * p_.rows * p_.columns * p_.depth, p_.columns * p_.depth,
                                   context.threads)),
        slab_(EvenPart(p_.depth, kMaxDepth, 1)) {
    const bool is_small = p_.depth * p_.columns <= kCachedWeights;
    if (const Tensor* weights = node.operand(kWeights)->constant(); weights && p_.batches.back().right == 0) {
      packed_ =
          PackMatrix(*weights, p_.right_row_stride, p_.right_column_stride, p_.depth, p_.columns, context, p_.taps,
                     /*may_narrow=*/!is_small);
      packed_data_ = static_cast<const char*>(packed_.data());
      element_bytes_ = ElementSize(packed_.dtype());
    }
    const bool weights_stay = packed_data_ && is_small;
    block_ = EvenPart(p_.rows, std::max((weights_stay ? kSmallBlockFloats : kBlockFloats) / slab_, 2 * kPanelRows),
                      kPanelRows);
    // A thread that had one task more than another would keep it waiting.
    const auto is_even = [&] { return Tasks() % threads_ == 0 || Tasks() >= 16 * threads_; };
    for (int64_t blocks = Blocks(); block_ > kPanelRows && !is_even();)
      block_ = RoundUp(CeilDiv(p_.rows, ++blocks), kPanelRows);
    blocks_ = Blocks();
    tasks_ = Tasks();
    widens_ = is_narrow() && std::min(block_, p_.rows) > kMostRowsOnNarrow;
    made_floats_ = p_.make_left ? RoundUp(block_ * slab_, lanes_) : 0;
    scratch_floats_ = made_floats_ + (widens_ || !is_packed() ? slab_ * panel_columns_ : 0);
  }

  bool is_packed() const { return packed_data_ != nullptr; }
  bool is_narrow() const { return element_bytes_ == 2; }
  int64_t scratch_bytes() const { return threads_ * scratch_floats_ * int64_t{sizeof(float)}; }
  std::string implementation() const {
    if (!is_packed()) return "panels, packed on each run";
    return is_narrow() ? absl::StrCat("panels of ", Name(packed_.dtype())) : "panels";
  }

  absl::Status operator()(const Buffers& buffers) const {
    ParallelFor(threads_, tasks_, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t first = 0; first < p_.depth; first += slab_) RunSlab(buffers, first, begin, end, thread);
    });
    return absl::OkStatus();
  }

 private:
  int64_t Blocks() const { return CeilDiv(p_.rows, block_); }
  int64_t Tasks() const { return std::ssize(p_.batches) * Blocks() * panels_; }
  int64_t ColumnsOf(int64_t panel) const { return std::min(panel_columns_, p_.columns - panel * panel_columns_); }

  int64_t WidthOf(int64_t panel) const { return (ColumnsOf(panel) + lanes_ - 1) & -lanes_; }

  const void* PackedPanel(int64_t panel, int64_t first) const {
    return packed_data_ + (panel * panel_columns_ * p_.depth + first * WidthOf(panel)) * element_bytes_;
  }

  void RunSlab(const Buffers& buffers, int64_t first, int64_t begin, int64_t end, int thread) const {
    const int64_t depth = std::min(slab_, p_.depth - first);
    const bool is_last = first + depth == p_.depth;
    const int64_t first_panel = begin % panels_;
    float* const made = static_cast<float*>(buffers.scratch) + thread * scratch_floats_;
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
        if (task + 1 == end && !is_last) product.next_panel = PackedPanel(first_panel, first + depth);
        if (widens_) {
          WidenPanel(std::exchange(product.panel, own_panel), depth * WidthOf(panel), packed_.dtype(), own_panel);
        } else {
          product.panel_type = packed_.dtype();
        }
      } else {
        const int64_t corner = p_.batches[batch].right + first * p_.right_row_stride + column * p_.right_column_stride;
        PackPanel(buffers.operand(kWeights) + corner, p_.right_row_stride, p_.right_column_stride, depth,
                  product.columns, 1, own_panel);
        product.panel = own_panel;
      }
      MultiplyPanel(product);
      panel = next_panel;
      if (panel == 0 && ++block == blocks_) block = 0, ++batch;
    }
  }

  MatrixProduct p_;
  bool has_bias_;
  bool has_residual_;
  int threads_;
  int64_t slab_;
  int64_t lanes_ = VectorLanes();
  int64_t panel_columns_ = PanelColumns();
  int64_t panels_ = CeilDiv(p_.columns, panel_columns_);
  int64_t block_ = 0;
  int64_t blocks_ = 0;
  int64_t tasks_ = 0;
  Tensor packed_;
  const char* packed_data_ = nullptr;
  int64_t element_bytes_ = sizeof(float);
  bool widens_ = false;
  // Of each thread: for a block of the left factor, and for that and a panel.
  int64_t made_floats_ = 0;
  int64_t scratch_floats_ = 0;
};

}  // namespace

int ThreadsForProduct(int64_t multiplications, int64_t weights, int threads) {
  // A core moves a byte in about the time of four multiplications.
  return ThreadsFor(multiplications / 4 + weights * int64_t{sizeof(float)}, threads);
}

Tensor PackMatrix(const Tensor& matrix, int64_t row_stride, int64_t column_stride, int64_t depth, int64_t columns,
                  const CompileContext& context, int64_t taps, bool may_narrow) {
  const int64_t width = PanelColumns();
  const std::string form =
      absl::StrCat("panels", ToString(Sizes{row_stride, column_stride, depth, width, taps, may_narrow}));
  return context.weights.Get(matrix, form, [&] {
    const char* source = matrix.bytes().data();
    const DType type = may_narrow ? NarrowestExactType(source, matrix.num_elements()) : DType::kFloat32;
    Tensor packed = AllocateAligned(type, {RoundUp(columns, VectorLanes()), depth});
    char* const panels = static_cast<char*>(packed.mutable_data());
    const int threads = ThreadsFor(matrix.num_bytes(), context.threads);
    std::vector<float> unnarrowed(type == DType::kFloat32 ? 0 : threads * depth * width);
    const auto pack = [&](int64_t column, int thread) {
      const int64_t count = std::min(width, columns - column), padded = RoundUp(count, VectorLanes());
      void* const panel = panels + column * depth * ElementSize(type);
      float* const floats = unnarrowed.empty() ? static_cast<float*>(panel) : &unnarrowed[thread * depth * width];
      for (int64_t tap = 0; tap < taps; ++tap) {
        PackPanel(source + (column * column_stride + tap * row_stride) * sizeof(float), taps * row_stride,
                  column_stride, depth / taps, count, 1, floats + tap * (depth / taps) * padded);
      }
      if (!unnarrowed.empty()) NarrowPanel(floats, depth * padded, type, panel);
    };
    ParallelFor(threads, CeilDiv(columns, width), [&](int64_t begin, int64_t end, int thread) {
      for (int64_t panel = begin; panel < end; ++panel) pack(panel * width, thread);
    });
    return packed;
  });
}

Kernel CompileMatrixProduct(const Node& node, MatrixProduct product, const CompileContext& context) {
  const Multiplier multiplier(node, std::move(product), context);
  Kernel kernel{multiplier.implementation(), multiplier, multiplier.scratch_bytes()};
  if (node.operand(kResidual)) kernel.may_overwrite = {kResidual};
  if (multiplier.is_packed()) kernel.unread = {kWeights};
  return kernel;
}

}  // namespace graphopt::onednn
