// An op without a struct, a rule that knows ops by their names, and a target of one's own. Prints the optimized model.
#include <iostream>

#include "graphopt/ir/onnx.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/activations.h"
#include "graphopt/passes/pipelines.h"

namespace graphopt {

constexpr const char* kModel = R"(<ir_version: 10, opset_import: ["" : 24, "example" : 1]>
  g (float[8] x) => (float[8] y) { a = example.Blur (x)  b = example.Blur (a)  s = Sigmoid (b)  y = Mul (b, s) })";

absl::Status OptimizeForNpu() {
  OpRegistry registry = OpRegistry::Builtin();
  const auto infer = [](const Attributes&, InferContext& c) { return c.Yield(c.dtype(0), c.dims(0)); };
  registry.Register(OpClosures{.name = "Blur", .domain = "example", .required_operands = 1, .infer = infer});
  ABSL_ASSIGN_OR_RETURN(const Operator double_blur, registry.Make("example", "Blur", {{"times", int64_t{2}}}));
  const Pattern x = Any(), inner = Op("example", "Blur", {x}, registry);
  const Rule merge{"merge-blurs", "Two plain blurs are one.", Op("example", "Blur", {inner.UsedOnce()}, registry),
                   [&](const Match& m, Builder& b) -> Rewrite {
                     if (!m.root().op().attributes().empty() || !m.node(inner).op().attributes().empty())
                       return Refuse("a blur is not plain");
                     return b.Add(double_blur, m[x]);
                   }};
  ABSL_ASSIGN_OR_RETURN(Model model, ModelFromText(kModel, registry));
  ABSL_RETURN_IF_ERROR(PassManager(model).Run(RewritePass("mine", "Applies my rules.", {merge})).status());

  Target npu = Target::Onnx();
  npu.check = [](const Node& node, int /*opset*/) {
    return node.Is<ops::Swish>() ? Unsupported("the NPU has no Swish") : absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(Optimize(model, {.target = npu}));

  ABSL_ASSIGN_OR_RETURN(const std::string text, ModelToText(model));
  std::cout << text;
  return absl::OkStatus();
}

}  // namespace graphopt

int main() {
  const absl::Status status = graphopt::OptimizeForNpu();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
