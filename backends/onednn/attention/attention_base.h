// What the kernels of attention share: where the heads lie, and what the masks do to scores.
#pragma once

#include <algorithm>
#include <cmath>

#include "backends/onednn/kernels.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/ir/ops/attention.h"
#include "lowering/layout/attention.h"

namespace graphopt::onednn {

struct OperandHeads : Heads {
  OperandHeads(const Node& node, AttentionOperand operand)
      : Heads(node.operand(operand),
              operand == kQueries ? node.As<ops::Attention>()->q_num_heads : node.As<ops::Attention>()->kv_num_heads),
        index(operand) {}

  const float* At(const Buffers& buffers, int64_t batch, int64_t head, int64_t position = 0) const {
    return buffers.operand(index) + Offset(batch, head, position);
  }

  int index;
};

// A mask as [batch, heads, queries, keys].
struct MaskRows {
  MaskRows(const Node& node, AttentionOperand operand)
      : index(operand),
        dtype(node.operand(operand) ? node.operand(operand)->type().dtype : DType::kUndefined),
        strides(MaskStrides(node.operand(operand))) {}

  explicit operator bool() const { return dtype != DType::kUndefined; }

  template <typename T>
  const T* At(const Buffers& buffers, int64_t batch, int64_t head, int64_t query) const {
    return buffers.operand<T>(index) + batch * strides[0] + head * strides[1] + query * strides[2];
  }

  int index;
  DType dtype;
  Sizes strides;
};

class AttentionBase {
 protected:
  explicit AttentionBase(const Node& node)
      : op_(*node.As<ops::Attention>()),
        queries_(node, kQueries),
        keys_(node, kKeys),
        values_(node, kValues),
        result_(node.result(), op_.q_num_heads),
        mask_(node, kMask),
        visible_(node, kVisible),
        fill_(node, kFill),
        has_counts_(node.operand(kKeyCounts) != nullptr),
        scale_(op_.scale.value_or(1 / std::sqrt(static_cast<float>(depth_)))) {}

  // The keys that are no padding.
  int64_t LengthOf(const Buffers& buffers, int64_t batch) const {
    return has_counts_ ? std::clamp<int64_t>(buffers.operand<int64_t>(kKeyCounts)[batch], 0, length_) : length_;
  }
  // Of those, the ones that are not later than the query. With key counts, the queries come at the end.
  int64_t SeenBy(const Buffers& buffers, int64_t batch, int64_t query) const {
    const int64_t queries = queries_.sizes[2], length = LengthOf(buffers, batch);
    if (!op_.is_causal) return length;
    const int64_t end =
        has_counts_ ? std::clamp<int64_t>(buffers.operand<int64_t>(kKeyCounts)[batch], 0, length_ + queries) : queries;
    return std::clamp<int64_t>(end - queries + query + 1, 0, length);
  }

  void Mask(const Buffers& buffers, int64_t batch, int64_t head, int64_t query, int64_t length, float* scores) const {
    if (mask_.dtype == DType::kBool) MaskRow(mask_.At<uint8_t>(buffers, batch, head, query), length, scores);
    if (mask_.dtype == DType::kFloat32) AddRow(mask_.At<float>(buffers, batch, head, query), length, scores);
    for (int64_t key = SeenBy(buffers, batch, query); key < length; ++key) scores[key] -= HUGE_VALF;
    if (visible_) {
      FillRow(visible_.At<uint8_t>(buffers, batch, head, query), fill_.At<float>(buffers, batch, head, query),
              fill_.strides[3] == 0, length, scores);
    }
  }

  // Whether the weights of a query, which Softmax made `weights`, are all 0.
  bool WeighsNothing(const Buffers& buffers, int64_t batch, int64_t head, int64_t query, const float* weights) const {
    if (!op_.is_standard()) return *op_.zeroes_nan != 0 && std::isnan(weights[0]);
    const int64_t seen = SeenBy(buffers, batch, query);
    if (!mask_) return seen == 0;
    if (mask_.dtype == DType::kBool) {
      const auto* row = mask_.At<uint8_t>(buffers, batch, head, query);
      return std::all_of(row, row + seen, [](uint8_t keeps) { return keeps == 0; });
    }
    const auto* row = mask_.At<float>(buffers, batch, head, query);
    return std::all_of(row, row + seen, [&](float addend) { return addend <= hiding_limit_; }) &&
           std::all_of(row + seen, row + length_, [](float addend) { return addend < HUGE_VALF; });
  }

  ops::Attention op_;
  OperandHeads queries_;
  OperandHeads keys_;
  OperandHeads values_;
  Heads result_;
  MaskRows mask_;
  MaskRows visible_;
  MaskRows fill_;
  bool has_counts_;
  int64_t depth_ = keys_.sizes[3];
  int64_t length_ = keys_.sizes[2];
  int64_t value_size_ = values_.sizes[3];
  float scale_;
  double hiding_limit_ = ops::Attention::HidingLimit(DType::kFloat32);
};

// As for each new token of a decoder, where packing the keys and values would take longer than using them. Also OK
// while the sizes are not known.
absl::Status HasFewQueries(const Node& node);
// Each key and each value must be contiguous.
Kernel CompileFewQueries(const Node& node, const CompileContext& context);

}  // namespace graphopt::onednn
