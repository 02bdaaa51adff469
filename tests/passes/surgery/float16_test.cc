#include "absl/strings/str_join.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/passes/surgery.h"
#include "passes/checking/compare.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

// The ops that compute in `dtype`, Casts aside.
std::string OpsIn(DType dtype, const Model& model) {
  std::vector<std::string_view> ops;
  Walk(*model.graph, [&](const Node& node) {
    const auto has_dtype = [&](const Value* value) { return value && value->type().dtype == dtype; };
    if (node.op().name() != "Cast" && std::ranges::any_of(node.operands(), has_dtype)) ops.push_back(node.op().name());
  });
  return absl::StrJoin(ops, " ");
}

Model Converted(Model model, const Float16Options& options = {}) {
  RequireOk(ConvertToFloat16(model, options));
  return ValueOf(ModelFromBytes(ValueOf(ModelToBytes(model))));
}

struct Case {
  std::string constants;
  std::string nodes;
  // Those that run in float16.
  std::string narrow;
};

// The interpreter rounds each result to its type, so it shows every overflow. h is the result of a layer.
void Check(const std::vector<Case>& cases) {
  const std::vector<Datum> inputs = {Tensor::Of<float>({2, 2}, {300, -500, 0, 0}),
                                     Tensor::Of<int64_t>({2, 1}, {4097, 70001}),
                                     Tensor::Of<float>({2, 2}, {-3e38, -3e38, 0, -1e4})};
  for (const auto& [constants, nodes, narrow] : cases) {
    INFO(nodes);
    const Model before =
        Parse(absl::StrCat("g (float[2,2] x, int64[2,1] places, float[2,2] mask) => (y) <",
                           "float[2,2] w = {1, 0.5, 0, 1}, int64[1] last = {-1}", constants.empty() ? "" : ", ",
                           constants, "> { h = MatMul(x, w) ", nodes, " }"),
              18);
    const Model after = Converted(before.Clone());
    CHECK(OpsIn(DType::kFloat16, after) == narrow);
    const std::string mismatch =
        Compare(ValueOf(Interpret(*after.graph, inputs))[0], ValueOf(Interpret(*before.graph, inputs))[0], {4e-3, 4e-3})
            .mismatch;
    INFO(mismatch);
    CHECK(mismatch.empty());
  }
}

TEST_CASE("statistics and epsilons stay float32, and the layers around them do not", "[float16]") {
  Check({
      {"float two = {2}, float e = {1e-3}",
       "s = Pow(h, two) m = ReduceMean(s, last) a = Add(m, e) r = Sqrt(a) i = Reciprocal(r) n = Mul(h, i) y = "
       "MatMul(n, w)",
       "MatMul MatMul"},
      {"float e = {1e-3}",
       "m = ReduceMean(h, last) c = Sub(h, m) s = Mul(c, c) v = ReduceMean(s, last) a = Add(v, e) r = Sqrt(a) "
       "n = Div(c, r) y = Relu(n)",
       "MatMul Relu"},
      {"float[2] g = {1, 2}", "n = LayerNormalization(h, g) y = MatMul(n, w)", "MatMul MatMul"},
      {"", "y = MeanVarianceNormalization <axes = [1]> (h)", "MatMul"},
      {"float e = {1e-12}", "l = ReduceL2(h, last) c = Clip(l, e) y = Div(h, c)", "MatMul"},
      {"float e = {1e-7}", "a = Abs(h) b = Add(a, e) r = Reciprocal(b) y = Mul(h, r)", "MatMul Abs"},
      {"", "p = Mul(h, x) y = ReduceSum(p, last)", "MatMul"},
      {"", "s = Mul(h, h) y = MatMul(s, w)", "MatMul"},
      {"", "m = ReduceMean(h, last) t = Transpose(m) y = MatMul(t, w)", "MatMul MatMul"},
  });
}

TEST_CASE("positions and angles stay float32", "[float16]") {
  Check({
      {"float[1,2] f = {1, 0.1}",
       "p = Cast <to = 1> (places) a = MatMul(p, f) b = Transpose(a) c = Cos(b) y = Mul(h, c)", "MatMul Mul"},
      {"float[2] f = {1.001, 0.3}", "a = Mul(x, f) s = Sin(a) y = Add(h, s)", "MatMul Add"},
      {"float[2] f = {1.001, 0.3}", "a = Mul(h, f) y = Sin(a)", ""},
      {"float step = {0.1}, int64 trips = {3}, bool go = {1}",
       "p = Cast <to = 1> (places) e = Loop(trips, go, p) <body = b (int64 i, bool c, float[2,1] t) => (bool d, "
       "float[2,1] u) "
       "{ d = Identity(c) u = Add(t, step) }> y = Neg(e)",
       ""},
  });
}

TEST_CASE("masks stay float32", "[float16]") {
  Check({
      {"", "a = Gemm(h, w, mask) y = Softmax(a)", "MatMul"},
      {"float[2] m = {-1e5, -1e5}", "a = Gemm(h, w, m) y = Neg(a)", "MatMul"},
      {"", "a = Add(h, mask) s = Softmax(a) y = MatMul(s, w)", "MatMul MatMul"},
      {"float[2,2] m = {0, 0, -1e4, -10001}", "a = Add(h, m) r = Relu(a) b = Sub(a, r) y = Softmax(b)", "MatMul"},
      {"float low = {-3e38}, float high = {3e38}", "c = Clip(h, low, high) y = MatMul(c, w)", "MatMul MatMul"},
  });
}

TEST_CASE("quantization scales and what feeds NonMaxSuppression stay float32", "[float16]") {
  Check({
      {"float s = {0.1}", "t = Abs(s) q = QuantizeLinear(h, t) d = DequantizeLinear(q, t) y = Neg(d)", "MatMul"},
      {"uint8[1,1] a = {200}, uint8 z = {0}, float s = {0.3}, float t = {7.7}",
       "y = QLinearMatMul(a, s, z, a, s, z, t, z)", ""},
      {"float[1,2,4] corners = {0, 0, 1, 1, 0, 0, 1, 1.1}, int64[3] shape = {1, 2, 1}, int64[1] most = {2}, float[1] "
       "limit = {0.5}",
       "r = Relu(x) m = ReduceMax(r, last) o = Reshape(m, shape) b = Add(corners, o) s = Transpose <perm = [0, 2, 1]> "
       "(o) "
       "y = NonMaxSuppression(b, s, most, limit)",
       ""},
  });
}

TEST_CASE("ops and nodes can be kept in float32 by name", "[float16]") {
  const Model model = Parse("g (float[2] x) => (float[2] y) { [first] a = Neg(x) b = Relu(a) [second] y = Neg(b) }");
  CHECK(OpsIn(DType::kFloat32, Converted(model.Clone(), {{"Neg"}})) == "Neg Neg");
  CHECK(OpsIn(DType::kFloat32, Converted(model.Clone(), {{"second", "Relu"}})) == "Relu Neg");
  Model unchanged = model.Clone();
  CheckFails(ConvertToFloat16(unchanged, {{"Relu", "third"}}), R"(no op or node "third")");
  CHECK(OpsIn(DType::kFloat16, unchanged).empty());
}

TEST_CASE("inputs and outputs become float16 on request", "[float16]") {
  const std::string graph =
      "g (float[n] x, float[1] b, int64[1] i) => (float[n] y, float[n] e, int64[1] j) <float[1] b = {";
  const std::string nodes = "}> { y = Add(x, b) e = Exp(x) j = Neg(i) }";
  const Model model = Converted(Parse(graph + "0.5" + nodes), {.float16_io = true});
  CHECK(OpNames(*model.graph) == "Cast Add Exp Neg Cast");
  CHECK(model.defaults.at("b") == Tensor::FromDoubles(DType::kFloat16, {1}, {0.5}));
  for (const auto& values : {model.graph->inputs(), model.graph->outputs()}) {
    for (const int i : {0, 1, 2}) CHECK(values[i]->type().dtype == (i < 2 ? DType::kFloat16 : DType::kInt64));
  }
  Model large = Parse(graph + "1e9" + nodes);
  CheckFails(ConvertToFloat16(large, {.float16_io = true}), R"(the default of input "b" is too large)");
}

}  // namespace
}  // namespace graphopt::testing
