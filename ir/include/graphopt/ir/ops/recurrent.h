// Recurrent layers.
//
// Operands: X [sequence, batch, input], W [directions, gates * hidden, input], R [directions, gates * hidden, hidden],
// [B [directions, 2 * gates * hidden], the biases of W and then of R], [the length of each sequence], [the initial
// state [directions, batch, hidden]].
// Results: [Y [sequence, directions, batch, hidden], which is 0 past a sequence's length], [the last state].
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

struct Recurrence {
  enum class Direction : uint8_t { kForward, kReverse, kBidirectional };
  Direction direction = Direction::kForward;
  // Filled in once R's size is static.
  std::optional<int64_t> hidden_size;
  // Whether the batch is the first axis of X, Y and the states.
  bool layout = false;
  // Bounds the magnitude of each gate before its activation.
  std::optional<float> clip;
  // Those of the first direction, then those of the second. Empty if they are the op's usual ones.
  std::vector<std::string> activations;
  // One entry for each activation that takes such a parameter.
  std::vector<float> activation_alpha;
  std::vector<float> activation_beta;

  int num_directions() const { return direction == Direction::kBidirectional ? 2 : 1; }
  void Fields(FieldVisitor& f) {
    f.Enum("direction", direction, {"forward", "reverse", "bidirectional"});
    f("hidden_size", hidden_size), f("layout", layout), f("clip", clip), f("activations", activations);
    f("activation_alpha", activation_alpha), f("activation_beta", activation_beta);
  }
};

// One gate, with Tanh.
struct RNN {
  static constexpr OpInfo kInfo{"RNN", 3};
  Recurrence recurrence;

  void Fields(FieldVisitor& f) { recurrence.Fields(f); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  void Cost(CostContext& c) const;
};

// The gates are update, reset and hidden, with Sigmoid and Tanh.
struct GRU {
  static constexpr OpInfo kInfo{"GRU", 3};
  Recurrence recurrence;
  // Whether the reset gate scales R * state + bias, rather than the state.
  bool linear_before_reset = false;

  void Fields(FieldVisitor& f) { recurrence.Fields(f), f("linear_before_reset", linear_before_reset); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  void Cost(CostContext& c) const;
};

// The gates are input, output, forget and cell, with Sigmoid, Tanh and Tanh. Further operands: [the initial cell],
// [peepholes [directions, 3 * hidden]]. Further result: [the last cell].
struct LSTM {
  static constexpr OpInfo kInfo{"LSTM", 3};
  Recurrence recurrence;
  // Whether the forget gate is 1 - the input gate.
  bool input_forget = false;

  void Fields(FieldVisitor& f) { recurrence.Fields(f), f("input_forget", input_forget); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  void Cost(CostContext& c) const;
};

}  // namespace graphopt::ops
