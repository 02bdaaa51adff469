// Runs a matrix product of floats on the panel kernel.
#pragma once

#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/matmul/task_grid.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/panel.h"

namespace graphopt::onednn {

// Whether a product packs this many weights in 16 bits, if that is exact. Fewer stay in the cache anyway.
bool MayNarrow(int64_t weights);

// Its buffers are those of a fused op.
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
  const TaskGrid& grid() const { return grid_; }
  int64_t scratch_bytes() const { return grid_.shares() * scratch_floats_ * int64_t{sizeof(float)}; }
  std::string implementation() const;
  // The weights that a share reads first, or null.
  const void* FirstPanel(int share) const { return is_packed() ? PackedPanel(grid_.FirstPanel(share), 0) : nullptr; }

  // Meanwhile it fetches `last_fetch`, unless that is null.
  void RunShare(const Buffers& buffers, Claims& claims, int share, Claims::Whose whose,
                const void* last_fetch = nullptr) const;

 private:
  bool is_narrow() const { return element_bytes_ == 2; }
  int64_t WidthOf(int64_t panel) const { return (grid_.ColumnsOf(panel) + lanes_ - 1) & -lanes_; }
  const void* PackedPanel(int64_t panel, int64_t first) const {
    return packed_data_ + (panel * panel_columns_ * packed_depth_ + first * WidthOf(panel)) * element_bytes_;
  }

  const void* NextPanel(const TaskGrid::Task& task, int share, const void* last_fetch) const;
  void PrepareLeft(const Buffers& buffers, const TaskGrid::Task& task, int64_t first, float* made,
                   PanelProduct& product) const;

  MatrixProduct p_;
  bool has_bias_;
  bool has_residual_;
  Pairs pairs_ = Pairs::kNone;
  int64_t slab_ = 0;
  int64_t lanes_ = VectorLanes();
  int64_t panel_columns_ = PanelColumns();
  TaskGrid grid_;
  Tensor packed_;
  const char* packed_data_ = nullptr;
  int64_t packed_depth_ = p_.depth;
  int64_t element_bytes_ = sizeof(float);
  bool widens_ = false;
  // Of each thread: for a block of the left factor, and for that and a panel or the block's pairs.
  int64_t made_floats_ = 0;
  int64_t scratch_floats_ = 0;
};

// The kernel that runs all shares of a Multiplier, or of a class like it.
template <typename Sharer>
Kernel KernelOfShares(Sharer sharer) {
  Kernel kernel{.implementation = sharer.implementation(), .scratch_bytes = sharer.scratch_bytes()};
  kernel.run = [sharer = std::move(sharer)](const Buffers& buffers) {
    const int shares = sharer.grid().shares();
    Claims claims(sharer.grid().work());
    ParallelFor(shares, shares, [&](int64_t /*begin*/, int64_t /*end*/, int share) {
      sharer.RunShare(buffers, claims, share, Claims::Whose::kAll);
    });
    return absl::OkStatus();
  };
  return kernel;
}

}  // namespace graphopt::onednn
