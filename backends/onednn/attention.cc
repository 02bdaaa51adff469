// Attention and rotary embedding. Both read their heads through strides, so that splitting and transposing them is
// free.
#include "graphopt/ir/ops/attention.h"

#include <algorithm>
#include <cmath>

#include "backends/onednn/matrix_product.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/panel.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/lowering/attention.h"
#include "graphopt/lowering/layouts.h"

namespace graphopt::onednn {
namespace {

// The scores of this many queries are held at a time.
constexpr int64_t kQueryBlock = 4 * kPanelRows;

class Attender {
 public:
  Attender(const Node& node, const Target& target)
      : op_(*node.As<ops::Attention>()),
        queries_(node.operand(kQueries), op_.q_num_heads),
        keys_(node.operand(kKeys), op_.kv_num_heads),
        values_(node.operand(kValues), op_.kv_num_heads),
        result_(node.result(), op_.q_num_heads),
        scale_(op_.scale.value_or(1 / std::sqrt(static_cast<float>(depth_)))),
        threads_(ThreadsForProduct(CountOf(node.result()) * length_ * 2, 0, target.threads)) {
    if (const Value* mask = node.operand(kMask)) {
      mask_dtype_ = mask->type().dtype;
      mask_strides_ = MaskStrides(mask);
    }
  }

  int64_t scratch_bytes() const {
    return threads_ * (key_floats_ + value_floats_ + score_floats_) * int64_t{sizeof(float)};
  }

  absl::Status operator()(const Buffers& buffers) const {
    const int64_t heads = queries_.sizes[1];
    const int64_t group = heads / keys_.sizes[1];
    ParallelFor(threads_, queries_.sizes[0] * heads * blocks_, [&](int64_t begin, int64_t end, int thread) {
      float* keys = static_cast<float*>(buffers.scratch) + thread * (key_floats_ + value_floats_ + score_floats_);
      float* values = keys + key_floats_;
      for (int64_t task = begin; task < end; ++task) {
        const int64_t batch = task / blocks_ / heads;
        const int64_t head = task / blocks_ % heads;
        if (task == begin || task % (blocks_ * group) == 0) Pack(buffers, batch, head / group, keys, values);
        Attend(buffers, batch, head, task % blocks_ * kQueryBlock, keys, values, values + value_floats_);
      }
    });
    return absl::OkStatus();
  }

 private:
  void Pack(const Buffers& buffers, int64_t batch, int64_t head, float* keys, float* values) const {
    for (int64_t first = 0; first < length_; first += width_) {
      PackPanel(buffers.operand(kKeys) + keys_.Offset(batch, head, first), keys_.strides[3], keys_.strides[2], depth_,
                std::min(width_, length_ - first), scale_, keys + first * depth_);
    }
    for (int64_t first = 0; first < value_size_; first += width_) {
      PackPanel(buffers.operand(kValues) + values_.Offset(batch, head) + first * values_.strides[3], values_.strides[2],
                values_.strides[3], length_, std::min(width_, value_size_ - first), 1, values + first * length_);
    }
  }

  void Mask(const Buffers& buffers, int64_t batch, int64_t head, int64_t query, int64_t length, float* scores) const {
    if (mask_dtype_ != DType::kUndefined) {
      const int64_t offset = batch * mask_strides_[0] + head * mask_strides_[1] + query * mask_strides_[2];
      if (mask_dtype_ == DType::kBool) {
        MaskRow(buffers.operand<uint8_t>(kMask) + offset, length, scores);
      } else {
        AddRow(buffers.operand(kMask) + offset, length, scores);
      }
    }
    if (op_.is_causal && query < length) std::fill(scores + query + 1, scores + length, -HUGE_VALF);
  }

  void Attend(const Buffers& buffers, int64_t batch, int64_t head, int64_t query, const float* keys,
              const float* values, float* scores) const {
    const int64_t rows = std::min(kQueryBlock, queries_.sizes[2] - query);
    // Causal queries see no later keys, so whole panels of those are left out.
    const int64_t length = op_.is_causal ? std::min(length_, RoundUp(query + rows, width_)) : length_;
    const float* queries = buffers.operand(kQueries) + queries_.Offset(batch, head, query);
    for (int64_t first = 0; first < length; first += width_) {
      MultiplyPanel({rows, std::min(width_, length - first), depth_, queries, queries_.strides[2],
                     keys + first * depth_, scores + first, length});
    }
    for (int64_t row = 0; row < rows; ++row) Mask(buffers, batch, head, query + row, length, scores + row * length);
    SoftmaxRows(scores, rows, length, false, scores);
    float* result = buffers.result() + result_.Offset(batch, head, query);
    for (int64_t first = 0; first < value_size_; first += width_) {
      MultiplyPanel({rows, std::min(width_, value_size_ - first), length, scores, length, values + first * length_,
                     result + first, result_.strides[2]});
    }
  }

  ops::Attention op_;
  Heads queries_;
  Heads keys_;
  Heads values_;
  Heads result_;
  int64_t depth_ = keys_.sizes[3];
  int64_t length_ = keys_.sizes[2];
  int64_t value_size_ = values_.sizes[3];
  int64_t blocks_ = CeilDiv(queries_.sizes[2], kQueryBlock);
  int64_t width_ = PanelColumns();
  int64_t key_floats_ = RoundUp(length_, width_) * depth_;
  int64_t value_floats_ = RoundUp(value_size_, width_) * length_;
  int64_t score_floats_ = RoundUp(length_, width_) * kQueryBlock;
  float scale_;
  int threads_;
  DType mask_dtype_ = DType::kUndefined;
  Sizes mask_strides_;
};

NodeLayouts AttentionLayouts(const Node& node) {
  return {
      {WithLastAxisInnermost(node.operand(kQueries)), node.operand(kKeys)->layout(), node.operand(kValues)->layout()},
      {HeadsSideBySide(node.result())}};
}

absl::StatusOr<Kernel> CompileAttention(const Node& node, const Target& target) {
  const Attender attender(node, target);
  return Kernel{"attention", attender, attender.scratch_bytes()};
}

absl::Status SupportsRotary(const Node& node) {
  const ops::RotaryEmbedding& op = *node.As<ops::RotaryEmbedding>();
  const Sizes x = Heads(node.operand(0), op.num_heads).sizes;
  if (op.interleaved || node.operand(3)) return Unsupported("it is interleaved, or looks up its positions");
  if (op.rotary_embedding_dim != 0 && op.rotary_embedding_dim != x[3])
    return Unsupported("it rotates only part of each head");
  const Sizes table = SizesOf(node.operand(1));
  const bool fits = table == Sizes{x[0], x[2], x[3] / 2} || table == Sizes{1, x[2], x[3] / 2};
  if (!fits || SizesOf(node.operand(2)) != table || x[3] % 2 != 0) return Unsupported("its tables broadcast");
  return NeedsFloat(node);
}

NodeLayouts RotaryLayouts(const Node& node) {
  const Sizes order = WithLastAxisInnermost(node.operand(0));
  return {{order}, {order}};
}

absl::StatusOr<Kernel> CompileRotary(const Node& node, const Target& target) {
  const Heads x(node.operand(0), node.As<ops::RotaryEmbedding>()->num_heads);
  const int64_t table_rows = SizesOf(node.operand(1))[0] * x.sizes[2];
  const int threads = ThreadsFor(2 * CountOf(node.result()) * int64_t{sizeof(float)}, target.threads);
  const auto run = [=](const Buffers& buffers) {
    const int64_t pairs = x.sizes[3] / 2;
    ParallelFor(threads, x.sizes[0] * x.sizes[2], [&](int64_t begin, int64_t end, int) {
      for (int64_t token = begin; token < end; ++token) {
        const int64_t angles = token % table_rows * pairs;
        const int64_t first = x.Offset(token / x.sizes[2], 0, token % x.sizes[2]);
        for (int64_t head = 0, at = first; head < x.sizes[1]; ++head, at += x.strides[1]) {
          RotateHalves(buffers.operand(0) + at, buffers.operand(1) + angles, buffers.operand(2) + angles, pairs,
                       buffers.result() + at);
        }
      }
    });
    return absl::OkStatus();
  };
  return Kernel{.implementation = "rotary", .run = run, .may_overwrite = {0}};
}

}  // namespace

Lowerings AttentionLowerings() {
  return {{Ops<ops::Attention>(), IsPlainAttention, AttentionLayouts, CompileAttention},
          {Ops<ops::RotaryEmbedding>(), SupportsRotary, RotaryLayouts, CompileRotary}};
}

}  // namespace graphopt::onednn
