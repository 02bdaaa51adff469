#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "tests/tools/cli/shell.h"

namespace graphopt::testing {
namespace {

// u and v are equal, and must still get a gradient each.
constexpr std::string_view kLinear = R"(
  g (float[n,2] x) => (float[n,2] y, float loss) <float[2] u = {1, 2}, float[2] v = {1, 2}> {
    scaled = Mul(x, u)
    y = Add(scaled, v)
    loss = ReduceSum<keepdims = 0>(y)
  })";

constexpr std::string_view kConvolutional = R"(
  g (float[n,1,4,4] x) => (float loss) <float[2,1,1,1] w = {1, 2}, float[2] s = {1, 2}, float[2] m = {1, 1}> {
    c = Conv(x, w)
    b, mean, variance = BatchNormalization<training_mode = 1>(c, s, s, m, m)
    p = MaxPool<kernel_shape = [2, 2]>(b)
    loss = ReduceSumSquare<keepdims = 0>(p)
  })";

TEST_CASE("grad writes the loss and the gradients, and keeps the inputs", "[grad]") {
  Shell shell;
  shell.WriteModel("m.onnx", kLinear, 11);
  for (const char* flags : {"", "-O0", "--skip broadcast-add-grad"}) {
    shell.Check({{absl::StrCat("grad m.onnx -o g.onnx --loss loss ", flags), 0, {"u_grad float[2]", "Wrote g.onnx"}}});
    const Model model = ValueOf(LoadModel(shell / "g.onnx"));
    REQUIRE(model.graph->output_names() == std::vector<std::string>{"loss", "u_grad", "v_grad"});
    const std::vector<Datum> outputs =
        ValueOf(Interpret(*model.graph, {Tensor::Of<float>({3, 2}, {1, 2, 3, 4, 5, 6})}));
    CHECK(std::get<Tensor>(outputs[0]).DoubleAt(0) == 42);
    CHECK(std::get<Tensor>(outputs[1]).ToDoubles() == std::vector<double>{9, 12});
    CHECK(std::get<Tensor>(outputs[2]).ToDoubles() == std::vector<double>{3, 3});
  }
  shell.Check({
      {"grad m.onnx --loss loss --wrt x,v --json", 0, {"\"broadcast-add-grad\"", "\"trainable\"", "!\"u\""}},
      {"grad m.onnx --loss loss --print-after autodiff", 0, {"graphopt.BroadcastGrad"}},
  });
}

TEST_CASE("compiling a gradient file finds the fast ops again", "[grad]") {
  Shell shell;
  shell.WriteModel("m.onnx", kConvolutional, 15);
  shell.Check({
      {"grad m.onnx -o g.onnx", 0, {"w_grad", "s_grad", "!m_grad", "!graphopt", "in opset 16"}},
      {"run g.onnx --print-after recognize-gradients", 0, {"ConvWeightGrad", "MaxPoolGrad", "BatchNormalizationGrad"}},
      {"g.onnx", 0, {"!graphopt"}},
      {"grad m.onnx --target-opset 15", 1, {"opset 15 cannot express", "ScatterElements"}},
  });
}

TEST_CASE("grad says what is wrong, and writes nothing", "[grad]") {
  Shell shell;
  shell.WriteModel("m.onnx", kLinear);
  shell.WriteModel("det.onnx",
                   "g (float[2,2] x, int64 i) => (float y) { f = Cast<to = 1>(i) a = Mul(x, f) [d] y = Det(a) }");
  shell.Check({
      {"grad m.onnx -o g.onnx", 1, {R"("y", "loss")", "--loss"}},
      {"grad m.onnx -o g.onnx --loss y", 1, {"float[n,2]", "must be one float"}},
      {"grad m.onnx -o g.onnx --loss nonsense", 1, {"no value \"nonsense\""}},
      {"grad m.onnx -o g.onnx --loss loss --wrt u,nonsense", 1, {"\"nonsense\"", "--wrt"}},
      {"grad m.onnx -o g.onnx --loss loss --wrt u,u", 1, {"named twice"}},
      {"grad det.onnx -o g.onnx", 1, {"no float initializer"}},
      {"grad det.onnx -o g.onnx --wrt i", 1, {"only floats"}},
      {"grad det.onnx -o g.onnx --wrt x", 1, {"Det \"d\" has no gradient"}},
  });
  CHECK_FALSE(shell.Has("g.onnx"));
}

}  // namespace
}  // namespace graphopt::testing
