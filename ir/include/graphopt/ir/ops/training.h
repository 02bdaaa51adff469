// The ops of a training step that have kernels of their own. Each has a decomposition into ONNX's ops, which is how it
// is written to a file. Every other gradient is made of ONNX's ops from the start: that of a convolution's image is a
// ConvTranspose, and that of y = Relu(x) is Where(Greater(y, 0), dy, 0).
#pragma once

#include "graphopt/ir/ops/pooling.h"

namespace graphopt::ops {

// Operands: the image of `conv`, the gradient of its result. Results: the gradient of its weights, [that of its bias].
struct ConvWeightGrad {
  static constexpr OpInfo kInfo{"ConvWeightGrad", 2, 0, "graphopt"};
  // With a `kernel_shape`.
  Conv conv;

  void Fields(FieldVisitor& f) { conv.Fields(f); }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// Operands: the gradient of the result of `pool`, its image. Each window's gradient goes to the first of its maxima in
// row-major order.
struct MaxPoolGrad {
  static constexpr OpInfo kInfo{"MaxPoolGrad", 2, 0, "graphopt"};
  MaxPool pool;

  void Fields(FieldVisitor& f) { pool.Fields(f); }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// Operands: the gradient of the result of `pool`, its image, of which only the shape matters.
struct AveragePoolGrad {
  static constexpr OpInfo kInfo{"AveragePoolGrad", 2, 0, "graphopt"};
  AveragePool pool;

  void Fields(FieldVisitor& f) { pool.Fields(f); }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// Results: the mean and the variance of each channel, which is axis 1. TrainingBatchNormalization decomposes into this
// and a BatchNormalization by its results.
struct ChannelMoments {
  static constexpr OpInfo kInfo{"ChannelMoments", 1, 0, "graphopt"};

  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// Of a TrainingBatchNormalization. Operands: the gradient of y, x, scale, the two ChannelMoments of x. Results: the
// gradients of x, scale and bias.
struct BatchNormalizationGrad {
  static constexpr OpInfo kInfo{"BatchNormalizationGrad", 5, 0, "graphopt"};
  float epsilon = 1e-5F;

  void Fields(FieldVisitor& f) { f("epsilon", epsilon); }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// Dropout as a pure function of a key, so that a step can be repeated and no mask is stored: the gradient is the same
// op on the same key. Operands: x, the key, which is one int64. A second after it is the position of x's first
// element, where x is a part of a batch.
//
// With i the low 32 bits of an element's row-major position, the element becomes 0 if
// Mix(Mix(i ^ Seeds(key)[0]) + Seeds(key)[1]) < threshold(), and else is multiplied by scale().
struct KeyedDropout {
  static constexpr OpInfo kInfo{"KeyedDropout", 2, 0, "graphopt"};
  // In [0, 1).
  float ratio = 0.5F;
  // Tells apart the nodes that share a key.
  int64_t stream = 0;

  // MurmurHash3's finalizer.
  static constexpr uint32_t Mix(uint32_t h) {
    h = (h ^ (h >> 16U)) * 0x85EBCA6BU;
    h = (h ^ (h >> 13U)) * 0xC2B2AE35U;
    return h ^ (h >> 16U);
  }
  std::array<uint32_t, 2> Seeds(int64_t key) const {
    const auto bits = static_cast<uint64_t>(key);
    const uint32_t first = Mix(static_cast<uint32_t>(bits) + Mix(static_cast<uint32_t>(stream) + 1));
    return {first, Mix(first + static_cast<uint32_t>(bits >> 32U) + 0x9E3779B9U)};
  }
  uint32_t threshold() const { return static_cast<uint32_t>(ratio * 0x1p32); }
  float scale() const { return 1 / (1 - ratio); }

  void Fields(FieldVisitor& f) { f("ratio", ratio), f("stream", stream); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
