// The short-time Fourier transform, for the kernels of backends too.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// Operands: signal [batch, length, parts], frame step, [window], [frame length]. Result: [batch, frame, frequency, 2].
struct STFT {
  static constexpr OpInfo kInfo{"STFT", 2};
  bool onesided = true;

  void Fields(FieldVisitor& f) { f("onesided", onesided); }

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  void Cost(CostContext& c) const;
};

}  // namespace graphopt::ops
