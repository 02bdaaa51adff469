// Cuts a matrix product into tasks for the panel kernel, and those into shares for threads.
#pragma once

#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/panel.h"

namespace graphopt::onednn {

// Whether a product packs this many weights in 16 bits, if that is exact. Fewer stay in the cache anyway.
bool MayNarrow(int64_t weights);

// A task is one block of rows times one panel. A share is a run of tasks, which it goes through once for each slab of
// the depth. Its buffers are those of a fused op.
class Multiplier {
 public:
  struct Operands {
    // Null unless they are constant.
    const Tensor* weights;
    bool has_bias;
    bool has_residual;
  };

  Multiplier(MatrixProduct product, const Operands& operands, int shares, const CompileContext& context);

  bool is_packed() const { return packed_data_ != nullptr; }
  int64_t scratch_bytes() const { return shares_ * scratch_floats_ * int64_t{sizeof(float)}; }
  std::string implementation() const;

  absl::Status operator()(const Buffers& buffers) const;
  // Meanwhile it fetches the first weights of the same share of `next`, unless that is null.
  void RunShare(const Buffers& buffers, int share, const Multiplier* next = nullptr) const;

  // Calls visit(offset, count) for the runs of the result that a share writes. There is one batch.
  template <typename Visit>
  void ForEachRun(int share, const Visit& visit) const {
    for (int64_t task = FirstTask(share), end = FirstTask(share + 1), panels = 0; task < end; task += panels) {
      panels = std::min(panels_ - task % panels_, end - task);
      const int64_t first = task % panels_ * panel_columns_, top = task / panels_ * block_;
      for (int64_t row = top; row < std::min(top + block_, p_.rows); ++row) {
        visit(row * p_.result_stride + first, std::min(panels * panel_columns_, p_.columns - first));
      }
    }
  }

 private:
  bool is_narrow() const { return element_bytes_ == 2; }
  int64_t FirstTask(int share) const { return tasks_ * share / shares_; }
  int64_t Blocks() const { return CeilDiv(p_.rows, block_); }
  int64_t Tasks() const { return std::ssize(p_.batches) * Blocks() * panels_; }
  int64_t ColumnsOf(int64_t panel) const { return std::min(panel_columns_, p_.columns - panel * panel_columns_); }

  int64_t WidthOf(int64_t panel) const { return (ColumnsOf(panel) + lanes_ - 1) & -lanes_; }

  const void* PackedPanel(int64_t panel, int64_t first) const {
    return packed_data_ + (panel * panel_columns_ * p_.depth + first * WidthOf(panel)) * element_bytes_;
  }

  void RunSlab(const Buffers& buffers, int64_t first, int share, const void* last_fetch) const;

  MatrixProduct p_;
  bool has_bias_;
  bool has_residual_;
  int shares_;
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

}  // namespace graphopt::onednn
