// The parts of a transformer that ONNX has ops for.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt {

enum AttentionOperand : uint8_t {
  kQueries,
  kKeys,
  kValues,
  kMask,
  kPastKeys,
  kPastValues,
  // How many keys are not padding, for each batch entry.
  kKeyCounts,
  // These two are not ONNX's: where the first is false, the second takes the place of the masked score.
  kVisible,
  kFill,
};

}  // namespace graphopt

namespace graphopt::ops {

// softmax(Q * K' * scale + mask) * V for each head, where a key and value head may serve several adjacent query heads.
//
// Q, K and V are [batch, heads, sequence, head size], or all [batch, sequence, heads * head size] with the numbers of
// heads given. The other operands are optional. The mask is added to the scores, and a bool one is 0 where it is true
// and minus infinity elsewhere. Keys past its end, later keys and those outside the window are hidden by
// adding minus infinity too, so a NaN in any key or value reaches every query. Only padding is never read.
// Results: Y, laid out like Q, [all keys], [all values], [scores].
struct Attention {
  static constexpr OpInfo kInfo{"Attention", 3};
  bool is_causal = false;
  // By default 1 / sqrt(head size).
  std::optional<float> scale;
  std::optional<int64_t> q_num_heads;
  std::optional<int64_t> kv_num_heads;
  // If it is positive, scores become softcap * tanh(score / softcap).
  float softcap = 0;
  DType softmax_precision = DType::kUndefined;
  // How many of the steps after the product the scores result has been through, from 0 to 3.
  int64_t qk_matmul_output_mode = 0;
  // How many keys a query sees before and after its own position; -1 for all.
  int64_t left_window_size = -1;
  int64_t right_window_size = -1;
  // Absent in ONNX's op, where a query whose mask hides every key has weights of 0. Present where the node stands for
  // spelled-out ones: the weights are then those of Softmax, with 0 for NaN unless this is 0. No opset has this
  // attribute, so such a node is only ever made for a backend.
  std::optional<int64_t> zeroes_nan;

  bool is_standard() const { return !zeroes_nan; }
  // An element of a standard op's mask hides its key if it is this or less. ONNX Runtime takes the lowest float32 and
  // float16 for minus infinity, which the spec does not.
  static double HidingLimit(DType dtype);

  void Fields(FieldVisitor& f) {
    f("is_causal", is_causal), f("scale", scale), f("q_num_heads", q_num_heads), f("kv_num_heads", kv_num_heads);
    f("softcap", softcap), f("softmax_precision", softmax_precision), f("qk_matmul_output_mode", qk_matmul_output_mode);
    f("left_window_size", left_window_size), f("right_window_size", right_window_size), f("zeroes_nan", zeroes_nan);
  }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
  void Cost(CostContext& c) const;
};

// Rotates pairs of each head's elements: (a, b) becomes (a * cos - b * sin, a * sin + b * cos).
//
// Operands: x, cos, sin, [positions of shape [batch, sequence]]. x is [batch, heads, sequence, head size], or [batch,
// sequence, heads * head size] with `num_heads` given. The tables are [batch, sequence, pairs], or [position, pairs] if
// there are positions.
struct RotaryEmbedding {
  static constexpr OpInfo kInfo{"RotaryEmbedding", 3};
  // Whether a pair is two neighbours, rather than one element from each half.
  bool interleaved = false;
  // How many leading elements of a head are rotated; 0 for all.
  int64_t rotary_embedding_dim = 0;
  std::optional<int64_t> num_heads;

  void Fields(FieldVisitor& f) {
    f("interleaved", interleaved), f("rotary_embedding_dim", rotary_embedding_dim), f("num_heads", num_heads);
  }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

}  // namespace graphopt::ops
