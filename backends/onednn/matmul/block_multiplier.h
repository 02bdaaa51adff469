// Runs a matrix product whose weights are quantized by blocks, and stay so.
#pragma once

#include "backends/onednn/kernels.h"
#include "backends/onednn/matmul/task_grid.h"
#include "backends/onednn/simd/codes/block_panel.h"
#include "ir/ops/quantization/blocks.h"

namespace graphopt::onednn {

// It has the members and the buffers of a Multiplier.
class BlockMultiplier {
 public:
  struct Operands {
    // Constants, of which the zero points may be null.
    const Value* codes;
    const Value* scales;
    const Value* zeros;
    bool has_bias;
    bool has_residual;
  };

  // `role` tells the products of one node apart.
  BlockMultiplier(const ops::BlockMatMul& op, int64_t rows, const Operands& operands, Epilogue epilogue, int shares,
                  const CompileContext& context, std::string_view role = "blocks");

  const TaskGrid& grid() const { return grid_; }
  int64_t scratch_bytes() const { return grid_.shares() * scratch_floats_ * int64_t{sizeof(float)}; }
  std::string implementation() const;
  const void* FirstPanel(int share) const { return PanelAt(grid_.FirstPanel(share)); }

  void RunShare(const Buffers& buffers, Claims& claims, int share, Claims::Whose whose,
                const void* last_fetch = nullptr) const;

 private:
  enum class Way : uint8_t { kRounded, kInRegisters, kUnpacked };

  const char* PanelAt(int64_t panel) const { return panels_ + panel * format_.blocks * block_bytes_; }
  void PrepareRows(const float* rows, int64_t count, float* prepared) const;
  void MultiplyUnpacked(PanelProduct product, float* floats) const;

  int64_t depth_;
  int64_t columns_;
  bool has_bias_;
  bool has_residual_;
  Epilogue epilogue_;
  BlockPanelFormat format_;
  Way way_;
  bool has_vnni_;
  // Of a panel.
  int64_t block_bytes_;
  std::shared_ptr<const Tensor> packed_;
  const char* panels_;
  TaskGrid grid_;
  // Of a prepared row; 0 if rows are read where they lie.
  int64_t row_floats_ = 0;
  int64_t slab_blocks_ = 0;
  int64_t scratch_floats_ = 0;
};

}  // namespace graphopt::onednn
