// One step of an optimizer for any number of parameters, with the formulas and the defaults of PyTorch. The ops are
// pure: whether they update in place is for the memory plan to decide.
//
// Operands, all of one floating-point type: the learning rate, the number t of this step, all parameters w, all their
// gradients g, then each of the op's kNumStates states for all parameters. The first two have one element. Steps count
// from 1, and states start as zeros. Results: the next value of all parameters, then of all states, in the same order.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// Where the tensors of each parameter are among the operands and the results.
struct UpdatePositions {
  static constexpr int kRate = 0;
  static constexpr int kStep = 1;
  int num_parameters;

  static constexpr UpdatePositions Of(int num_operands, int num_states) {
    return {(num_operands - 2) / (2 + num_states)};
  }
  constexpr int parameter(int index) const { return 2 + index; }
  constexpr int gradient(int index) const { return parameter(index) + num_parameters; }
  constexpr int state(int which, int index) const { return gradient(index) + (1 + which) * num_parameters; }
  constexpr int next_parameter(int index) const { return index; }
  constexpr int next_state(int which, int index) const { return index + (1 + which) * num_parameters; }
};

// g += weight_decay * w;  w -= rate * g
struct Sgd {
  static constexpr OpInfo kInfo{"Sgd", 4, 0, "graphopt"};
  static constexpr int kNumStates = 0;
  float weight_decay = 0;

  void Fields(FieldVisitor& f) { f("weight_decay", weight_decay); }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// g += weight_decay * w;  m = momentum * m + g;  w -= rate * m
struct Momentum {
  static constexpr OpInfo kInfo{"Momentum", 5, 0, "graphopt"};
  static constexpr int kNumStates = 1;
  float weight_decay = 0;
  float momentum = 0.9F;

  void Fields(FieldVisitor& f) { f("weight_decay", weight_decay), f("momentum", momentum); }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// g += weight_decay * w;  m = beta1 * m + (1 - beta1) * g;  v = beta2 * v + (1 - beta2) * g * g;
// w -= rate / (1 - beta1^t) * m / (sqrt(v / (1 - beta2^t)) + epsilon)
//
// An infinite t leaves out the two corrections. ONNX's op of this name adds epsilon before it corrects v.
struct Adam {
  static constexpr OpInfo kInfo{"Adam", 6, 0, "graphopt"};
  static constexpr int kNumStates = 2;
  float weight_decay = 0;
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
  // Whether m, or v, is computed as state + (sample - state) * (1 - beta), which makes NaN of an infinite state.
  bool interpolates_mean = false;
  bool interpolates_squares = false;

  void Fields(FieldVisitor& f) {
    f("weight_decay", weight_decay), f("beta1", beta1), f("beta2", beta2), f("epsilon", epsilon);
    f("interpolates_mean", interpolates_mean), f("interpolates_squares", interpolates_squares);
  }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// The same, except that the decay leaves g alone: w *= 1 - rate * weight_decay, before the step.
struct AdamW {
  static constexpr OpInfo kInfo{"AdamW", 6, 0, "graphopt"};
  static constexpr int kNumStates = 2;
  Adam adam{.weight_decay = 0.01F};

  void Fields(FieldVisitor& f) { adam.Fields(f); }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// The kNumStates of one of these ops, and nothing for any other.
std::optional<int> NumOptimizerStates(const Operator& op);

}  // namespace graphopt::ops
