// Recurrent, transposed, normalizing and quantized layers against the interpreter.
#include <algorithm>

#include "absl/strings/substitute.h"
#include "graphopt/backends/onednn.h"
#include "tests/backends/harness.h"

namespace graphopt::testing {
namespace {

TEST_CASE("recurrent layers", "[layers]") {
  struct Layer {
    const char* op;
    int gates;
    const char* attributes;
  };
  for (const auto& [op, gates, attributes] :
       {Layer{"RNN", 1, ""}, {"GRU", 3, ""}, {"GRU", 3, ", linear_before_reset = 1"}, {"LSTM", 4, ""}}) {
    CheckOnEachTarget(absl::Substitute(R"(
        g (float[37,3,9] x, float[2,$1,9] const_w, float[2,$1,70] const_r, float[2,$2] const_b, float[2,3,70] h)
            => (float[] y, float[] last) <float s = {0.05}, int32[3] lengths = {37,0,20}> {
          r = Mul(const_r, s)
          y, last = $0 <direction = "bidirectional", hidden_size = 70 $3> (x, const_w, r, const_b, lengths, h) })",
                                       op, gates * 70, gates * 140, attributes),
                      {"recurrent"});
    CheckOnednn(absl::Substitute(R"(
        g (float[2,4,3] x, float[1,$1,3] w, float[1,$1,5] r, float[2,1,5] h) => (float[] y, float[] last) {
          y, last = $0 <direction = "reverse", layout = 1, hidden_size = 5 $2> (x, w, r, , , h) })",
                                 op, gates * 5, attributes),
                {"recurrent"});
  }
  const auto lstm = [](const char* attributes) {
    return absl::Substitute(R"(
        g (float[4,2,3] x, float[1,20,3] w, float[1,20,5] r, float[1,2,5] c) => (float[] y, float[] h, float[] last) {
          y, h, last = LSTM <hidden_size = 5 $0> (x, w, r, , , , c) })",
                            attributes);
  };
  CheckOnednn(lstm(""), {"recurrent"});
  CheckOnednn(lstm(", clip = 0.5"), {"it clips", true});
  CheckOnednn(lstm(", input_forget = 1"), {"coupled gates", true});
}

TEST_CASE("transposed convolutions", "[layers]") {
  for (const char* geometry : {
           "float[2,19,7,9] x, float[19,21,2,2] const_w, float[21] const_b) => (float[] y) { y = ConvTranspose "
           "<strides = [2,2]> (x, const_w, const_b)",
           "float[1,16,7,6] x, float[16,16,3,3] const_w) => (float[] y) { y = ConvTranspose <strides = [2,2], pads = "
           "[1,1,1,1], output_padding = [1,1]> (x, const_w)",
           "float[1,5,4,6] x, float[5,3,3,2] w, float[3] b) => (float[] y) { y = ConvTranspose <strides = [3,2], "
           "output_padding = [2,1]> (x, w, b)",
           "float[1,32,29] x, float[32,16,16] const_w, float[16] const_b) => (float[] y) { y = ConvTranspose <strides "
           "= [8], pads = [4,4]> (x, const_w, const_b)",
           "float[1,6,5,5] x, float[6,2,3,3] const_w) => (float[] y) { y = ConvTranspose <group = 2, dilations = "
           "[2,1], auto_pad = \"SAME_UPPER\"> (x, const_w)",
           "float[1,8,5,5] x, float[8,1,4,4] const_w) => (float[] y) { y = ConvTranspose <group = 8, strides = [2,2], "
           "pads = [1,1,1,1]> (x, const_w)",
           "float[1,4,3,4,5] x, float[4,3,2,2,3] const_w) => (float[] y) { y = ConvTranspose <strides = [2,1,2]> (x, "
           "const_w)",
       }) {
    const PlanSummary plan = CheckOnednn(absl::StrCat("g (", geometry, " }"),
                                         {.implementation = "onednn:", .tolerance = 3e-4, .skip = {"signal-conv"}});
    INFO(plan.ToString());
    CHECK(plan.ToString().find("ref:") == std::string::npos);
  }
}

TEST_CASE("normalizations of images", "[layers]") {
  for (const char* op : {"InstanceNormalization", "GroupNormalization <num_groups = 3>"}) {
    CheckOnEachTarget(absl::Substitute(R"(g (float[2,3,31,29] x, float[21,3,1,1] const_w, float[21] s, float[21] b)
                                              => (float[] y) { c = Conv(x, const_w) y = $0 (c, s, b) })",
                                       op),
                      {"normalize groups"});
    // The mean is far larger than the deviation.
    CheckOnEachTarget(absl::Substitute(R"(g (float[2,6,9001] x, float[6] s, float[6] b) => (float[] y)
                                              <float m = {300}> { a = Add(x, m) y = $0 (a, s, b) })",
                                       op),
                      {"normalize groups", false, 3e-4});
    CheckOnednn(absl::Substitute("g (float[2,6,1] x, float[6] s, float[6] b) => (float[] y) { y = $0 (x, s, b) }", op),
                {"normalize groups", false, 1e-3});
  }
  CheckOnednn("g (float[2,32,5,4] x) => (float[] y) { y = LRN <size = 5, alpha = 0.5> (x) }", {"onednn:"});
  CheckOnednn("g (float[2,7,5,4] x) => (float[] y) { y = LRN <size = 3, alpha = 0.5, beta = 0.6> (x) }", {"onednn:"});
  CheckOnednn("g (float[2,7,5,4] x) => (float[] y) { y = LRN <size = 4, alpha = 0.5> (x) }", {"even size", true});
  CheckOnednn(R"(g (float[2,7,5,4] x, float[7] s, float[7] b, float[7] m, float[7] v) => (float[] y) {
                   a = Abs(v) y = BatchNormalization(x, s, b, m, a) })");
}

TEST_CASE("blocks of pixels move in any layout", "[layers]") {
  for (const char* op : {"DepthToSpace <blocksize = 2>", "DepthToSpace <blocksize = 2, mode = \"CRD\">",
                         "SpaceToDepth <blocksize = 2>", "SpaceToDepth <blocksize = 2, mode = \"CRD\">"}) {
    CheckOnednn(absl::Substitute("g (int64[2,12,4,6] x) => (int64[] y) { y = $0 (x) }", op), {"copy"});
    CheckOnednn(absl::Substitute(
                    "g (float[2,4,6,12] x) => (float[] y) { t = Transpose <perm = [0,3,1,2]> (x) y = $0 (t) }", op),
                {"copy"});
  }
}

TEST_CASE("floats become codes and codes floats", "[layers]") {
  const KernelCheck exact{.implementation = "codes", .tolerance = 0};
  for (const char* type : {"int8", "uint8"}) {
    for (const int axis : {0, 1, 2}) {
      CheckOnEachTarget(absl::Substitute(R"(g (float[3,3,3] x) => ($0[] q, float[] y)
                                                <float[3] s = {0.01,0.5,0.003}, $0[3] z = {0,100,7}> {
                                              q = QuantizeLinear <axis = $1> (x, s, z)
                                              y = DequantizeLinear <axis = $1> (q, s, z) })",
                                         type, axis),
                        exact);
    }
    // Ties, infinities, and NaN where x is 0.
    CheckOnEachTarget(absl::Substitute(R"(g (float[301] x) => ($0[] q, $0[] r) <float s = {2}, $0 z = {3}> {
                                            n = Round(x) q = QuantizeLinear(n, s, z)
                                            d = Sub(x, x) i = Div(n, d) r = QuantizeLinear(i, s, z) })",
                                       type),
                      exact);
  }
  CheckOnEachTarget(R"(g (float[211,199] x) => (uint8[] q, float[] s, uint8[] z, float[] y) {
                         q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z) })",
                    exact);
}

TEST_CASE("an empty tensor is quantized with a scale of 1, as zeros are", "[layers]") {
  CheckOnednn("g (float[0] x) => (uint8[] q, float[] s, uint8[] z) { q, s, z = DynamicQuantizeLinear(x) }",
              {.allow_fallback = true});
}

TEST_CASE("quantized weights are computed once", "[layers]") {
  const PlanSummary plan = CheckOnednn(R"(g (float[5,9] x, float[9,7] const_w) => (float[] y) <float s = {0.02}> {
      q = QuantizeLinear(const_w, s) w = DequantizeLinear(q, s) y = MatMul(x, w) })");
  CHECK(plan.steps.size() == 1);
}

// CTest runs those tagged [integer] once more with oneDNN held to AVX2, where its own 8-bit products saturate.
TEST_CASE("integer products are exact", "[layers][integer]") {
  // Defines the codes a and b from floats x and $2, and their zero points.
  const auto graph = [](const char* left, const char* right, const std::string& weights, const std::string& inputs,
                        const std::string& body) {
    const auto code = [](std::string_view type) { return type == "int8" ? 3 : 2; };
    return absl::Substitute(R"(g ($0) => (int32[] y)
        <float k = {127.9}, float l = {$1}, float r = {$2}, $3 za = {9}, $3[3] zr = {1,127,40}, $4[4] zb = {0,5,127,66}> {
          x1 = Abs(x) x2 = Mul(x1, k) x3 = Sub(x2, l) a = Cast <to = $5> (x3)
          w1 = Abs($7) w2 = Mul(w1, k) w3 = Sub(w2, r) b = Cast <to = $6> (w3) $8 })",
                            inputs, code(left) == 3 ? 128 : 0, code(right) == 3 ? 128 : 0, left, right, code(left),
                            code(right), weights, body);
  };
  const KernelCheck exact{.implementation = "onednn:", .tolerance = 0};
  for (const char* left : {"uint8", "int8"}) {
    for (const char* right : {"uint8", "int8"}) {
      CheckOnednn(
          graph(left, right, "const_w", "float[2,3,2501] x, float[2501,4] const_w", "y = MatMulInteger(a, b, zr, zb)"),
          exact);
      CheckOnednn(graph(left, right, "w", "float[2,5,33] x, float[2,33,70] w", "y = MatMulInteger(a, b)"), exact);
      CheckOnednn(graph(left, right, "const_w", "float[2,5,9,8] x, float[4,5,3,2] const_w",
                        "y = ConvInteger <strides = [2,1], dilations = [1,2], pads = [1,0,2,1]> (a, b, za, zb)"),
                  exact);
    }
  }
  CheckOnednn(graph("uint8", "int8", "w", "float[1,180,9] x, float[4,90,3] w",
                    "y = ConvInteger <group = 2, auto_pad = \"SAME_LOWER\"> (a, b, za, zb)"),
              exact);
  CheckOnednn(graph("uint8", "int8", "const_w", "float[1,4,9,9] x, float[4,1,3,3] const_w",
                    "y = ConvInteger <group = 4, pads = [1,1,1,1]> (a, b, za, zb)"),
              {.implementation = "[depthwise]", .tolerance = 0});
}

TEST_CASE("an integer product never meets oneDNN's reference kernel", "[layers][integer]") {
  const PlanSummary plan = CheckOnednn("g (uint8[20,64] a, int8[64,70] b) => (int32[] y) { y = MatMulInteger(a, b) }");
  CHECK(plan.ToString().find("ref") == std::string::npos);
}

TEST_CASE("the largest codes neither saturate nor round", "[layers][integer]") {
  const Executable executable = ValueOf(
      Executable::Compile(Parse("g (uint8[20,1001] a, int8[1001,70] b) => (int32[] y) { y = MatMulInteger(a, b) }"),
                          OnednnBackend({}), {.allow_fallback = false}));
  const std::vector<Datum> outputs =
      ValueOf(executable.Run({Tensor::Splat(Tensor::Scalar(DType::kUint8, 255), {20, 1001}),
                              Tensor::Splat(Tensor::Scalar(DType::kInt8, 127), {1001, 70})}));
  // It is odd and over 2^24, so no float holds it.
  CHECK(std::get<Tensor>(outputs[0]).UniformValue() == 255 * 127 * 1001);
}

TEST_CASE("QLinear ops run without the interpreter", "[layers][integer]") {
  for (const char* op : {"QLinearMatMul", "QLinearConv"}) {
    CheckOnednn(absl::Substitute(R"(g (float[1,3,5,5] x, float[$1] const_w) => (uint8[] y)
                                        <float s = {0.016}, float t = {0.1}, uint8 u = {128}, int8 z = {0}> {
                                      a = QuantizeLinear(x, s, u) b = QuantizeLinear(const_w, s, z)
                                      y = $0(a, s, u, b, s, z, t, u) })",
                                 op, op == std::string_view("QLinearConv") ? "4,3,2,2" : "5,7"),
                {.implementation = "panels of codes", .tolerance = 0});
  }
}

}  // namespace
}  // namespace graphopt::testing
