#include "backends/onednn/simd/cells.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/cells.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

HWY_FLATTEN void AdvanceCellHere(Cell cell, const float* gates, int64_t hidden, float* memory, float* state) {
  ForEachVector(hidden, [&](int64_t at, int64_t lanes) HWY_ATTR {
    const auto gate = [&](int index) HWY_ATTR { return Load(gates + index * hidden + at, lanes); };
    if (cell == Cell::kLstm) {
      const Vec kept = hn::Mul(Sigmoid(gate(2)), Load(memory + at, lanes));
      const Vec next = hn::MulAdd(Sigmoid(gate(0)), Tanh(gate(3)), kept);
      Store(next, memory + at, lanes);
      Store(hn::Mul(Sigmoid(gate(1)), Tanh(next)), state + at, lanes);
    } else if (cell == Cell::kRnn) {
      Store(Tanh(gate(0)), state + at, lanes);
    } else {
      const Vec fresh =
          Tanh(cell == Cell::kGru ? gate(2) : hn::MulAdd(Sigmoid(gate(1)), Load(memory + at, lanes), gate(2)));
      Store(hn::MulAdd(Sigmoid(gate(0)), hn::Sub(Load(state + at, lanes), fresh), fresh), state + at, lanes);
    }
  });
}

HWY_FLATTEN void ResetStateHere(const float* gates, int64_t hidden, const float* state, float* result) {
  ForEachVector(hidden, [&](int64_t at, int64_t lanes) HWY_ATTR {
    Store(hn::Mul(Sigmoid(Load(gates + hidden + at, lanes)), Load(state + at, lanes)), result + at, lanes);
  });
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(AdvanceCellHere);
HWY_EXPORT(ResetStateHere);

void AdvanceCell(Cell cell, const float* gates, int64_t hidden, float* memory, float* state) {
  HWY_DYNAMIC_DISPATCH(AdvanceCellHere)(cell, gates, hidden, memory, state);
}

void ResetState(const float* gates, int64_t hidden, const float* state, float* result) {
  HWY_DYNAMIC_DISPATCH(ResetStateHere)(gates, hidden, state, result);
}

}  // namespace graphopt::onednn
#endif
