// The parts of a transformer that ONNX has ops for. Both run as their ONNX function bodies.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// softmax(Q * K' * scale + mask) * V for each head, where a key and value head may serve several adjacent query heads.
//
// Operands: Q, K, V, [mask], [past keys], [past values], [the number of keys that are not padding, per batch entry].
// Q, K and V are [batch, heads, sequence, head size], or all [batch, sequence, heads * head size] with the numbers of
// heads given. The mask is added to the scores, or is a bool that is true for those that count.
// Results: Y, laid out like Q, [all keys], [all values], [scores].
struct Attention {
  static constexpr OpInfo kInfo{"Attention", 3};
  bool is_causal = false;
  // By default 1 / sqrt(head size).
  std::optional<float> scale;
  std::optional<int64_t> q_num_heads;
  std::optional<int64_t> kv_num_heads;
  // Unless 0, scores become softcap * tanh(score / softcap).
  float softcap = 0;
  DType softmax_precision = DType::kUndefined;
  // How many of the steps after the product the scores result has been through, from 0 to 3.
  int64_t qk_matmul_output_mode = 0;

  void Fields(FieldVisitor& f) {
    f("is_causal", is_causal), f("scale", scale), f("q_num_heads", q_num_heads), f("kv_num_heads", kv_num_heads);
    f("softcap", softcap), f("softmax_precision", softmax_precision), f("qk_matmul_output_mode", qk_matmul_output_mode);
  }
  absl::Status Infer(InferContext& c) const;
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
};

}  // namespace graphopt::ops
