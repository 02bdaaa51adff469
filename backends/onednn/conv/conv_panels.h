// The constant weights of a convolution as panels of result channels, for kernels that go through those themselves.
#pragma once

#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/panel.h"

namespace graphopt::onednn {

class ConvPanels {
 public:
  // Empty for null weights.
  ConvPanels(const Value* weights, const CompileContext& context, Pairs pairs = Pairs::kNone) : pairs_(pairs) {
    if (!weights) return;
    channels_ = SizesOf(weights)[0];
    depth_ = CountOf(weights) / channels_;
    count_ = CeilDiv(channels_, width_);
    if (pairs != Pairs::kNone) pair_floats_ = CeilDiv(depth_, 2);
    packed_ = PackMatrix(*weights->constant(), 1, depth_, depth_, channels_, context, 1,
                         pairs == Pairs::kNone ? Narrowing::kNever : Narrowing::kToPairs);
    data_ = static_cast<const float*>(packed_.data());
  }

  explicit operator bool() const { return count_ > 0; }
  int64_t count() const { return count_; }
  int64_t channels() const { return channels_; }
  int64_t depth() const { return depth_; }
  int64_t First(int64_t panel) const { return panel * width_; }
  int64_t Columns(int64_t panel) const { return std::min(width_, channels_ - First(panel)); }
  int64_t PaddedColumns(int64_t panel) const { return (Columns(panel) + lanes_ - 1) & -lanes_; }
  // Null past the last.
  const float* Data(int64_t panel) const {
    return panel < count_ ? data_ + First(panel) * (pair_floats_ > 0 ? pair_floats_ : depth_) : nullptr;
  }

  // The floats that Prepare takes for each row.
  int64_t pair_floats() const { return pair_floats_; }
  // Brings the left rows of a product into the form that these panels are multiplied with.
  void Prepare(PanelProduct& product, float* scratch) const {
    if (pair_floats_ == 0) return;
    PairRows(product.left, product.left_stride, product.rows, depth_, scratch);
    product.left = scratch;
    product.left_stride = product.depth = pair_floats_;
    product.panel_type = packed_.dtype();
    product.pairs = pairs_;
  }

 private:
  Pairs pairs_;
  int64_t pair_floats_ = 0;
  int64_t lanes_ = VectorLanes();
  int64_t width_ = PanelColumns();
  int64_t channels_ = 0;
  int64_t depth_ = 0;
  int64_t count_ = 0;
  Tensor packed_;
  const float* data_ = nullptr;
};

}  // namespace graphopt::onednn
