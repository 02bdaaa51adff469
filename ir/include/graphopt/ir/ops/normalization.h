// Ops that scale each element by statistics of a group of elements. Channels are axis 1, and a variance divides by the
// number of elements.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// (x - mean) / sqrt(variance + epsilon) * scale + bias. Operands: x, then per channel scale, bias, mean, variance.
struct BatchNormalization {
  static constexpr OpInfo kInfo{"BatchNormalization", 5};
  float epsilon = 1e-5F;
  // Has no effect.
  float momentum = 0.9F;

  void Fields(FieldVisitor& f) { f("epsilon", epsilon), f("momentum", momentum); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// The same with the batch's own statistics. Results: y, [running mean], [running variance], each of which is
// momentum * the operand + (1 - momentum) * the batch's.
struct TrainingBatchNormalization {
  static constexpr OpInfo kInfo{"BatchNormalization", 5};
  float epsilon = 1e-5F;
  float momentum = 0.9F;

  void Fields(FieldVisitor& f) {
    bool training_mode = true;
    f("epsilon", epsilon), f("momentum", momentum), f("training_mode", training_mode);
  }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// Over the axes from `axis` on. Operands: x, scale, [bias], which broadcast to x. Results: y, [mean], [inverse standard
// deviation], the last two of type `stash_type`.
struct LayerNormalization {
  static constexpr OpInfo kInfo{"LayerNormalization", 2};
  int64_t axis = -1;
  float epsilon = 1e-5F;
  DType stash_type = DType::kFloat32;

  void Fields(FieldVisitor& f) { f("axis", axis), f("epsilon", epsilon), f("stash_type", stash_type); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// x / sqrt(mean(x * x) + epsilon) * scale, over the axes from `axis` on. The result has the type of the scale.
struct RMSNormalization {
  static constexpr OpInfo kInfo{"RMSNormalization", 2};
  int64_t axis = -1;
  float epsilon = 1e-5F;
  DType stash_type = DType::kFloat32;

  void Fields(FieldVisitor& f) { f("axis", axis), f("epsilon", epsilon), f("stash_type", stash_type); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Over each group of adjacent channels of each image. Operands: x, then per channel scale, bias.
struct GroupNormalization {
  static constexpr OpInfo kInfo{"GroupNormalization", 3};
  int64_t num_groups = 1;
  float epsilon = 1e-5F;
  DType stash_type = DType::kFloat32;

  void Fields(FieldVisitor& f) { f("num_groups", num_groups), f("epsilon", epsilon), f("stash_type", stash_type); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Over each channel of each image. Operands: x, then per channel scale, bias.
struct InstanceNormalization {
  static constexpr OpInfo kInfo{"InstanceNormalization", 3};
  float epsilon = 1e-5F;

  void Fields(FieldVisitor& f) { f("epsilon", epsilon); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

struct Softmax {
  static constexpr OpInfo kInfo{"Softmax", 1};
  int64_t axis = -1;

  void Fields(FieldVisitor& f) { f("axis", axis); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

struct LogSoftmax {
  static constexpr OpInfo kInfo{"LogSoftmax", 1};
  int64_t axis = -1;

  void Fields(FieldVisitor& f) { f("axis", axis); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// 1 at the first maximum along `axis`, and 0 elsewhere.
struct Hardmax {
  static constexpr OpInfo kInfo{"Hardmax", 1};
  int64_t axis = -1;

  void Fields(FieldVisitor& f) { f("axis", axis); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// x / (bias + alpha / size * sum(x * x)) ^ beta, summed over the `size` nearest channels.
struct LRN {
  static constexpr OpInfo kInfo{"LRN", 1};
  int64_t size = 1;
  float alpha = 1e-4F;
  float beta = 0.75F;
  float bias = 1;

  void Fields(FieldVisitor& f) { f("size", size), f("alpha", alpha), f("beta", beta), f("bias", bias); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  void Cost(CostContext& c) const;
};

}  // namespace graphopt::ops
