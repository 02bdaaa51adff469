// Ops that run bodies.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// Operand: a condition. Body 0 runs if it holds, else body 1.
struct If {
  static constexpr OpInfo kInfo{"If", 1, kAnyOperands, "", {"then_branch", "else_branch"}};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: [most trips], [condition], carried values. The body takes the trip's number, the condition and the carried
// values; it gives the condition, the carried values, and scan outputs, which are stacked over the trips.
struct Loop {
  static constexpr OpInfo kInfo{"Loop", 0, kAnyOperands, "", {"body"}};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: carried values, then `num_scan_inputs` tensors. The body takes the carried values and one slice of each of
// those tensors; it gives the carried values, and scan outputs, which are stacked over the trips.
struct Scan {
  static constexpr OpInfo kInfo{"Scan", 1, kAnyOperands, "", {"body"}};
  int64_t num_scan_inputs = 1;
  // Each list has an entry for every scan input or output, or is empty for all 0. Direction 1 is backward.
  Sizes scan_input_axes;
  Sizes scan_input_directions;
  Sizes scan_output_axes;
  Sizes scan_output_directions;

  void Fields(FieldVisitor& f) {
    f("num_scan_inputs", num_scan_inputs);
    f("scan_input_axes", scan_input_axes), f("scan_input_directions", scan_input_directions);
    f("scan_output_axes", scan_output_axes), f("scan_output_directions", scan_output_directions);
  }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: a sequence, then sequences as long or tensors. The body takes one tensor of each sequence, and the other
// operands as they are; each of its results is collected in a sequence.
struct SequenceMap {
  static constexpr OpInfo kInfo{"SequenceMap", 1, kAnyOperands, "", {"body"}};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
