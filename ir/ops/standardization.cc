// MeanVarianceNormalization, whose function in ONNX is valid for float32 alone and subtracts two large squares.
#include <algorithm>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/expr.h"
#include "ir/ops/operand_checks.h"

namespace graphopt::ops {
namespace {

// (x - mean) / (sqrt(variance) + 1e-9) over `axes`.
struct MeanVarianceNormalization {
  static constexpr OpInfo kInfo{"MeanVarianceNormalization", 1};
  Sizes axes = {0, 2, 3};

  void Fields(FieldVisitor& f) { f("axes", axes); }

  // ONNX Runtime takes of the default axes those that there are.
  Sizes AxesFor(int rank) const {
    Sizes present = axes;
    if (axes == MeanVarianceNormalization().axes) std::erase_if(present, [&](int64_t axis) { return axis >= rank; });
    return present;
  }

  absl::Status Infer(InferContext& c) const {
    ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 0));
    if (AxesFor(c.rank(0)).empty()) return Invalid("it needs an axis");
    for (int64_t axis : AxesFor(c.rank(0))) {
      c.NormalizeAxis(axis);
      ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
    }
    // ONNX Runtime leaves out the 1e-9.
    if (c.constant(0)) c.Dispute();
    return c.Yield(c.dtype(0), c.dims(0));
  }

  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const {
    const Expr x(b, node.operand(0));
    if (!x.value()->type().is_ranked()) return Unsupported("the rank of its input is unknown");
    const Sizes over = AxesFor(x.rank());
    const Expr wide = x.Widened(), centered = wide - wide.Mean(over);
    return Values{(centered / ((centered * centered).Mean(over).Apply(Sqrt{}) + 1e-9)).CastTo(x.dtype()).value()};
  }
};

}  // namespace

void RegisterStandardizationOps(OpRegistry& registry) { registry.Register<MeanVarianceNormalization>(); }

}  // namespace graphopt::ops
