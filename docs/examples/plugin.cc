// A plug-in with an op, a rule that makes it, and a pass: graph-opt MODEL --plugin libexample_plugin.so
#include "graphopt/lowering/plugin.h"

#include <algorithm>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/elementwise.h"

namespace graphopt {
namespace {

// scale * max(x, 0), on a device that has no negative scales.
struct ScaledRelu {
  static constexpr OpInfo kInfo{.name = "ScaledRelu", .required_operands = 1, .domain = "example"};
  float scale = 1;

  void Fields(FieldVisitor& f) { f("scale", scale); }

  absl::Status Infer(InferContext& c) const {
    if (c.dtype(0) != DType::kFloat32) return Invalid("its operand must be float, not ", Name(c.dtype(0)));
    return c.Yield(c.dtype(0), c.dims(0));
  }

  absl::Status Evaluate(EvalContext& c) const {
    std::vector<double> values = c.tensor(0).ToDoubles();
    for (double& value : values) value = scale * std::max(value, 0.0);
    return c.YieldDoubles(values);
  }

  absl::Status Verify(const Node& /*node*/) const {
    return scale >= 0 ? absl::OkStatus() : Invalid("its scale is ", scale, ", but must be at least 0");
  }
};

Rule FuseScaledRelu() {
  const Pattern x = Any().Ranked(), scale = Const();
  return {"fuse-scaled-relu", "A Relu and its scale are one ScaledRelu.",
          Op<ops::Mul>(Op<ops::Relu>(x).UsedOnce(), scale), [=](const Match& m, Builder& b) -> Rewrite {
            const Tensor& factor = m.constant(scale);
            if (factor.dtype() != DType::kFloat32 || factor.rank() != 0) return Refuse("the scale is no float scalar");
            if (!(factor.DoubleAt(0) >= 0)) return Refuse("the scale is not at least 0");
            return b.Add(ScaledRelu{factor.values<float>()[0]}, m[x]);
          }};
}

absl::StatusOr<bool> RefuseDoubles(Graph& graph, PassManager& /*manager*/) {
  for (const Node& node : graph.nodes()) {
    for (const Value* result : node.results()) {
      if (result->type().dtype == DType::kFloat64) return Unsupported(node.Describe(), " gives doubles; use floats");
    }
  }
  return false;
}

}  // namespace
}  // namespace graphopt

GRAPHOPT_PLUGIN(extensions) {
  extensions.ops.Register<graphopt::ScaledRelu>();
  extensions.rules.push_back(graphopt::FuseScaledRelu());
  extensions.passes.push_back({"refuse-doubles", "Fails if a node computes in float64.", graphopt::RefuseDoubles});
}
