#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <random>
#include <set>

#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/passes/autodiff.h"
#include "graphopt/passes/pipelines.h"
#include "ir/support/hash_map.h"
#include "passes/autodiff/gradient.h"
#include "passes/autodiff/passes.h"
#include "passes/checking/compare.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

Model ParseGraph(const std::string& graph) {
  return Parse(absl::StrCat(R"(<ir_version: 10, opset_import: ["": )", kLatestOpset,
                            R"(, "graphopt": 1, "ai.onnx.preview.training": 1]> g )", graph));
}

Tensor Draw(const std::string& name, const Type& type, std::mt19937& random) {
  static const std::map<std::string, int64_t> kSymbols = {{"n", 3}, {"h", 7}, {"w", 6}, {"one", 1}};
  Sizes sizes;
  for (const Dim& dim : type.dims()) sizes.push_back(dim.is_static() ? dim.value() : kSymbols.at(dim.ToString()));
  std::vector<double> values(*CountElements(sizes));
  for (double& value : values) {
    const double unit = static_cast<double>(random()) * 0x1p-32;
    value = name == "p" || name == "q" ? 0.3 + unit : (2 * unit - 1) * (name == "s" ? 0.9 : 2);
  }
  return Tensor::FromDoubles(type.dtype, sizes, values);
}

Tensor FirstOutput(const Model& model, const std::vector<Datum>& inputs) {
  return std::get<Tensor>(ValueOf(Interpret(*model.graph, inputs)).front());
}

// Both the step and the tolerance. Only an op that takes no float64 is checked in float32.
double PrecisionOf(const Tensor& x) { return x.dtype() == DType::kFloat64 ? 1e-6 : 2e-3; }

Tensor FiniteDifferences(const Model& model, std::vector<Datum> inputs, size_t index) {
  const Tensor x = std::get<Tensor>(inputs[index]);
  const double step = PrecisionOf(x);
  std::vector<double> slopes;
  for (int64_t i = 0; i < x.num_elements(); ++i) {
    const auto loss_at = [&](double change) {
      std::vector<double> values = x.ToDoubles();
      values[i] += change;
      inputs[index] = Tensor::FromDoubles(x.dtype(), x.sizes(), values);
      return FirstOutput(model, inputs).DoubleAt(0);
    };
    slopes.push_back((loss_at(step) - loss_at(-step)) / (2 * step));
  }
  return Tensor::FromDoubles(x.dtype(), x.sizes(), slopes);
}

std::multiset<std::string_view> OwnOps(const Model& model) {
  std::multiset<std::string_view> names;
  for (const Node& node : model.graph->nodes()) {
    const bool has_no_spelling = node.op().name() == "KeyedDropout" || node.op().name() == "AllReduce";
    if (node.op().domain() == "graphopt" && !has_no_spelling) names.insert(node.op().name());
  }
  return names;
}

// As the pass gives them, simplified, written out in ONNX's ops, and recognized again.
void CheckGradients(Model model) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<std::string> names;
  std::vector<Datum> inputs;
  for (const Value* input : model.graph->inputs()) {
    inputs.emplace_back(Draw(names.emplace_back(input->name()), input->type(), random));
  }
  // Every element of y gets a weight of its own.
  Builder builder(*model.graph);
  const Expr weights(builder, builder.Constant(Draw("", FirstOutput(model, inputs).type(), random)));
  const Expr weighted = Expr(builder, model.graph->outputs().front()).Flattened() * weights.Flattened();
  model.graph->SetOutputs({weighted.Sum({0}, false).value()}, {"loss"});
  RequireOk(builder.status());
  std::vector<Tensor> expected(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) expected[i] = FiniteDifferences(model, inputs, i);

  const auto check = [&](const char* stage) {
    const std::vector<Datum> actual = ValueOf(Interpret(*model.graph, inputs));
    for (size_t i = 0; i < expected.size(); ++i) {
      const double precision = PrecisionOf(expected[i]);
      const std::string mismatch = Compare(actual.at(i + 1), expected[i], {precision, precision}).mismatch;
      INFO(stage << ", by " << names[i] << ": " << mismatch);
      CHECK(mismatch.empty());
    }
  };
  ValueOf(PassManager(model).Run(AutodiffPass("loss", names)));
  check("as built");
  RequireOk(Optimize(model));
  check("simplified");
  const auto own_ops = OwnOps(model);
  ValueOf(PassManager(model).Run(SpellOutGradientsPass()));
  model = ValueOf(ModelFromBytes(ValueOf(ModelToBytes(model))));
  CHECK(OwnOps(model).empty());
  check("written");
  RequireOk(PassManager(model, {.target = Target::Backend("any")}).Run(Pipeline{DefaultPipeline().front()}));
  CHECK(std::ranges::includes(OwnOps(model), own_ops));
  check("recognized");
}

TEST_CASE("every gradient agrees with finite differences", "[autodiff]") {
  HashSet<OpId> covered;
  std::ifstream file(SourceRoot() / "tests/passes/autodiff/gradients.txt");
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("(")) continue;
    INFO(line);
    Model model = ParseGraph(line.insert(line.find(')') + 1, " => (y)"));
    for (const Node& node : model.graph->nodes()) covered.insert(node.op().id());
    CheckGradients(std::move(model));
  }
  for (const OpDef* op : OpRegistry::Builtin().All()) {
    const autodiff::Gradient* gradient = autodiff::FindGradient(op->id);
    INFO("there is no case for " << op->info.name);
    if (gradient && gradient->formula) CHECK(covered.contains(op->id));
  }
}

std::vector<double> GradientAt(const std::string& graph, const std::vector<double>& x) {
  Model model = ParseGraph(graph);
  Value* input = model.graph->inputs().front();
  model.graph->SetOutputs(ValueOf(AppendGradients(*model.graph, model.graph->outputs().front(), {input})));
  return FirstOutput(model, {Tensor::FromDoubles(input->type().dtype, input->type().sizes(), x)}).ToDoubles();
}

TEST_CASE("at kinks and ties the gradients are PyTorch's", "[autodiff]") {
  using Reals = std::vector<double>;
  const auto of = [](const std::string& body) { return "(float[1,1,4] x) => (y) <float one = {1}> {" + body + "}"; };
  CHECK(GradientAt(of("y = Relu(x)"), {-1, 0, 1, 2}) == Reals{0, 0, 1, 1});
  CHECK(GradientAt(of("y = Abs(x)"), {-1, 0, 1, 2}) == Reals{-1, 0, 1, 1});
  CHECK(GradientAt(of("y = LeakyRelu<alpha = 0.5>(x)"), {-1, 0, 1, 2}) == Reals{0.5, 0.5, 1, 1});
  CHECK(GradientAt(of("y = Clip(x, , one)"), {-1, 0, 1, 2}) == Reals{1, 1, 1, 0});
  CHECK(GradientAt(of("y = Max(x, one)"), {-1, 0, 1, 2}) == Reals{0, 0, 0.5, 1});
  CHECK(GradientAt(of("y = ReduceMax(x)"), {2, 0, 1, 2}) == Reals{0.5, 0, 0, 0.5});
  CHECK(GradientAt(of("y = MaxPool<kernel_shape = [3]>(x)"), {0, 2, 2, 2}) == Reals{0, 2, 0, 0});
  CHECK(GradientAt(of("y = ReduceL2(x)"), {0, 0, 0, 0}) == Reals{0, 0, 0, 0});
  CHECK(GradientAt(of("p = Softmax(x) k = IsNaN(p) y = Where(k, one, p)"), Reals(4, -HUGE_VAL)) == Reals{0, 0, 0, 0});
  CHECK(GradientAt(of("h = Cast<to = 10>(x) y = Mul(h, h)"), {-1, 0, 1, 2}) == Reals{-2, 0, 2, 4});
}

TEST_CASE("a missing gradient names the node, unless the loss does not vary through it", "[autodiff]") {
  Model model = ParseGraph("(float[2,2] a, float b) => (y) { [volume] d = Det(a) y = Mul(d, b) }");
  const int64_t nodes = model.graph->num_nodes();
  CheckFails(PassManager(model).Run(AutodiffPass("y", {"a"})).status(), R"(Det "volume" has no gradient)");
  CHECK(model.graph->num_nodes() == nodes);
  ValueOf(PassManager(model).Run(AutodiffPass("y", {"b"})));
  CHECK(model.graph->output_names() == std::vector<std::string>{"y", "b_grad"});
}

TEST_CASE("trainable tensors are the initializers that are no statistics or settings, each on its own", "[autodiff]") {
  const Model original = ParseGraph(R"((float[n,2] x) => (y)
    <float[2] scale = {1, 1}, float[2] bias = {1, 1}, float[2] mean = {0, 0}, float[2] variance = {1, 1},
     float ratio = {0.5}, float two = {2}, float[2] other = {3, 4}> {
      half = Constant<value = float {0.5}>()
      a = BatchNormalization(x, scale, bias, mean, variance)
      b = Dropout(a, ratio)
      c = Pow(b, two)
      d = Mul(c, half)
      aside = Neg(other)
      y = ReduceSum(d)
    })");
  Model model = original.Clone();
  CHECK(ValueOf(LiftTrainable(model, "y")) == std::vector<std::string>{"scale", "bias"});
  RequireOk(Optimize(model));
  for (const Value* input : model.graph->inputs()) CHECK(input->num_uses() == 1);

  model = original.Clone();
  CheckFails(LiftTrainable(model, "y", {"mean", "other"}).status(), R"(no initializer or input "other")");
  CHECK(ValueOf(LiftTrainable(model, "y", {"mean", "x"})) == std::vector<std::string>{"mean", "x"});
  CHECK(model.defaults.size() == 1);
}

TEST_CASE("ONNX's Gradient differentiates at its operands, also a gradient", "[autodiff]") {
  for (const bool portable : {true, false}) {
    Model model = ParseGraph(R"((float[2] x, float z, float[2] at) => (slope, curvature) {
      square = Mul(x, x)
      cube = Mul(square, x)
      y = Mul(cube, z)
      slope = ai.onnx.preview.training.Gradient<xs = ["x"], zs = ["z"], y = "y">(x, z)
      curvature = ai.onnx.preview.training.Gradient<xs = ["x"], zs = ["z"], y = "slope">(at, z)
    })");
    RequireOk(Optimize(model, {.target = portable ? Target::OnnxRuntime() : Target::Backend("any")}));
    const std::vector<Datum> outputs = ValueOf(Interpret(
        *model.graph, {Tensor::Of<float>({2}, {1, 2}), Tensor::Of<float>({}, {10}), Tensor::Of<float>({2}, {3, 4})}));
    CHECK(std::get<Tensor>(outputs[0]).ToDoubles() == std::vector<double>{30, 120});
    CHECK(std::get<Tensor>(outputs[1]).ToDoubles() == std::vector<double>{180, 240});
  }
}

}  // namespace
}  // namespace graphopt::testing
