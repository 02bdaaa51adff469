// Ops that summarize windows of each channel of an image.
#pragma once

#include "graphopt/ir/ops/convolution.h"

namespace graphopt::ops {

// Results: maxima, [their positions in the flattened image]. Padding is ignored, and so is NaN beside a number.
struct MaxPool {
  static constexpr OpInfo kInfo{"MaxPool", 1};
  Windowing window;
  // Whether a last window may hang over the padded image, as long as it starts before the padding at the end.
  bool ceil_mode = false;
  // Whether positions count the spatial axes in column-major order.
  bool storage_order = false;

  void Fields(FieldVisitor& f) { window.Fields(f), f("ceil_mode", ceil_mode), f("storage_order", storage_order); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  void Cost(CostContext& c) const;
};

struct AveragePool {
  static constexpr OpInfo kInfo{"AveragePool", 1};
  Windowing window;
  bool ceil_mode = false;
  // Whether padding counts as zeros. The overhang of `ceil_mode` never counts.
  bool count_include_pad = false;
  // No attribute: whether the node was read from an opset before 19, for which ONNX Runtime has another kernel.
  bool is_before_opset_19 = false;

  // Whether it also counts what hangs over without `ceil_mode`, which is the end of a window larger than the image.
  bool counts_overhang() const { return is_before_opset_19 && count_include_pad && !ceil_mode; }

  void Fields(FieldVisitor& f) {
    window.Fields(f), f("ceil_mode", ceil_mode), f("count_include_pad", count_include_pad);
  }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  void Cost(CostContext& c) const;
};

// The global pools leave each spatial axis with size 1.
struct GlobalAveragePool {
  static constexpr OpInfo kInfo{"GlobalAveragePool", 1};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

struct GlobalMaxPool {
  static constexpr OpInfo kInfo{"GlobalMaxPool", 1};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
