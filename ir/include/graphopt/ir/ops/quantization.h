// Linear quantization, where a code stands for (code - zero point) * scale, and the ops that compute on codes.
#pragma once

#include "graphopt/ir/ops/convolution.h"

namespace graphopt::ops {

// Operands: x, scale, [zero point of the scale's shape]. The scale is one element, a vector along `axis`, or with a
// `block_size` like x but with an entry for each block along `axis`. Ties round to even, and integers saturate.
struct QuantizeLinear {
  static constexpr OpInfo kInfo{"QuantizeLinear", 2, kQuantizes};
  int64_t axis = 1;
  int64_t block_size = 0;
  // By default the zero point's type, or uint8.
  DType output_dtype = DType::kUndefined;
  // The type that the division is done in; by default the scale's.
  DType precision = DType::kUndefined;
  // As in Cast.
  bool saturate = true;

  void Fields(FieldVisitor& f) {
    f("axis", axis), f("block_size", block_size), f("output_dtype", output_dtype), f("precision", precision);
    f("saturate", saturate);
  }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: codes, scale, [zero point], shaped as for QuantizeLinear.
struct DequantizeLinear {
  static constexpr OpInfo kInfo{"DequantizeLinear", 2, kQuantizes};
  int64_t axis = 1;
  int64_t block_size = 0;
  // By default the scale's type.
  DType output_dtype = DType::kUndefined;

  void Fields(FieldVisitor& f) { f("axis", axis), f("block_size", block_size), f("output_dtype", output_dtype); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Spreads the range of x and 0 over uint8. Results: codes, scale, zero point. If that range is empty, the scale is 1.
struct DynamicQuantizeLinear {
  static constexpr OpInfo kInfo{"DynamicQuantizeLinear", 1, kQuantizes};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// The int32 product of codes less their zero points. Operands: A, B, [A's zero point, one or per row], [B's, one or per
// column].
struct MatMulInteger {
  static constexpr OpInfo kInfo{"MatMulInteger", 2};

  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
  void Cost(CostContext& c) const;
};

// The same for Conv. Operands: image, weights, [the image's zero point], [the weights', one or per result channel].
struct ConvInteger {
  static constexpr OpInfo kInfo{"ConvInteger", 2};
  // So many products of 8-bit codes add up to less than 2^24, and so exactly in float32.
  static constexpr int64_t kMaxFloatTerms = 258;
  Windowing window;
  int64_t group = 1;

  void Fields(FieldVisitor& f) { window.Fields(f), f("group", group); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
  void Cost(CostContext& c) const;
};

// Operands: A, its scale, its zero point, B, its scale, its zero point, the result's scale, its zero point.
struct QLinearMatMul {
  static constexpr OpInfo kInfo{"QLinearMatMul", 8};

  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
  void Cost(CostContext& c) const;
};

// Operands: as for QLinearMatMul with the image and the weights, then [an int32 bias in the scale of their product].
struct QLinearConv {
  static constexpr OpInfo kInfo{"QLinearConv", 8};
  Windowing window;
  int64_t group = 1;

  void Fields(FieldVisitor& f) { window.Fields(f), f("group", group); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
  void Cost(CostContext& c) const;
};

}  // namespace graphopt::ops
