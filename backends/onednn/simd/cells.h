// The elementwise part of one step of a recurrent layer, for one sequence.
#pragma once

#include <cstdint>

namespace graphopt::onednn {

enum class Cell : uint8_t {
  kRnn,
  // The hidden gate holds the product of the state after ResetState.
  kGru,
  // The product of the state for the hidden gate is in `memory`, and the reset gate scales that.
  kLinearGru,
  // `memory` is the cell.
  kLstm,
};

// `gates` has `hidden` sums for each gate, in ONNX's order and before their activations.
void AdvanceCell(Cell cell, const float* gates, int64_t hidden, float* memory, float* state);

// result = sigmoid(the reset gate of a GRU) * state.
void ResetState(const float* gates, int64_t hidden, const float* state, float* result);

}  // namespace graphopt::onednn
