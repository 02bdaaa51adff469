// Weights whose rows are cut into blocks, each with a scale and a zero point of its own, and whose codes stay packed.
#pragma once

#include <string_view>

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// A code stands for (code - zero point) * scale. For each row there are
//  - the codes: uint8 [code_bytes()], lowest bits first, with the last block filled up;
//  - the scales: floats [blocks()];
//  - the zero points: floats [blocks()], or uint8 [zero_bytes()] packed like codes, or none for usual_zero().
struct BlockFormat {
  // Of a row.
  int64_t depth = 0;
  // 2, 4 or 8.
  int64_t bits = 4;
  // A power of two from 16 on.
  int64_t block_size = 32;

  int64_t blocks() const { return (depth + block_size - 1) / block_size; }
  int64_t code_bytes() const { return blocks() * block_size * bits / 8; }
  int64_t zero_bytes() const { return (blocks() * bits + 7) / 8; }
  int usual_zero() const { return 1 << (bits - 1); }

  int CodeAt(const uint8_t* packed, int64_t index) const {
    const int64_t bit = index * bits;
    return static_cast<int>((uint32_t{packed[bit / 8]} >> static_cast<uint32_t>(bit % 8)) % (1U << bits));
  }
  // Where the bits are still 0.
  void SetCode(uint8_t* packed, int64_t index, int code) const {
    packed[index * bits / 8] += static_cast<uint8_t>(code * (1 << (index * bits % 8)));
  }

  void Fields(FieldVisitor& f, std::string_view suffix = "");
  absl::Status Check() const;
};

// Rows in that format, in memory.
struct BlockRows {
  BlockFormat format;
  const uint8_t* codes;
  const float* scales;
  // At most one of these is given.
  const uint8_t* packed_zeros = nullptr;
  const float* float_zeros = nullptr;

  // `zeros` is null, or of `zero_type`.
  static BlockRows Of(const BlockFormat& format, const void* codes, const void* scales, const void* zeros,
                      DType zero_type);

  float Zero(int64_t row, int64_t block) const;
  void Unpack(int64_t row, float* values) const;
};

// Operands: codes, scales, [zero points], with a row along the last axis of each. The result has the scales' type.
struct UnpackBlocks {
  static constexpr OpInfo kInfo{"UnpackBlocks", 2, kQuantizes, "graphopt"};
  BlockFormat format;

  void Fields(FieldVisitor& f) { format.Fields(f); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// x times the transpose of a matrix of such rows. Operands: x, then those of UnpackBlocks.
struct BlockMatMul {
  static constexpr OpInfo kInfo{"BlockMatMul", 3, 0, "graphopt"};
  // A block of x that is no larger is rounded to 0.
  static constexpr float kLeastRounded = 0x1p-120F;
  BlockFormat format;
  // Whether each block of x is first rounded to multiples of its largest magnitude / 127.
  bool rounds_rows = false;

  void Fields(FieldVisitor& f, std::string_view suffix = "");
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
  void Cost(CostContext& c) const;
};

}  // namespace graphopt::ops
