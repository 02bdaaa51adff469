// Quantized layers. Their scales are powers of two, so that the interpreter's codes must be met exactly.
#include <catch2/generators/catch_generators.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "tests/backends/harness.h"

namespace graphopt::testing {
namespace {

// `X` is x through codes, `W` is const_w through codes, and `y` comes from `z` through codes. Inputs lie within 2.
struct Coded {
  std::string signature;
  std::string body;
  std::string input_zero = "uint8 xz = {128}";
  std::string input_scale = "0.015625";
  std::string weight_zero = "int8 wz = {0}";
  std::string weight_scale = "0.0078125";
  std::string result_zero = "uint8 yz = {101}";

  std::string Text() const {
    return absl::StrCat("g ", signature, " <", input_zero, ", ", weight_zero, ", ", result_zero, ", float xs = {",
                        input_scale, "}, float ws = {", weight_scale, "}, float ys = {0.125}> {",
                        " xq = QuantizeLinear(x, xs, xz) X = DequantizeLinear(xq, xs, xz) ",
                        absl::StrContains(signature, "const_w")
                            ? "wq = QuantizeLinear(const_w, ws, wz) W = DequantizeLinear(wq, ws, wz) "
                            : "",
                        body, " yq = QuantizeLinear(z, ys, yz) y = DequantizeLinear(yq, ys, yz) }");
  }
};

// The plan quantizes, computes in `steps` steps on codes, and at most reorders or dequantizes besides.
void CheckCodes(const Coded& coded, const std::string& implementation, int steps = 1) {
  CheckOnEachTarget(coded.Text(), {.implementation = implementation, .tolerance = 0});
  const PlanSummary plan = CheckOnednn(coded.Text(), {.tolerance = 0});
  INFO(plan.ToString());
  CHECK(std::ssize(plan.steps) - CountSteps(plan, "Reorder") - CountSteps(plan, "QuantizeLinear") == steps);
}

TEST_CASE("A quantized convolution is one exact step, whatever its window") {
  const std::string attributes =
      GENERATE("<pads = [1, 1, 1, 1]>", "<strides = [2, 3], pads = [0, 2, 1, 0]>",
               "<dilations = [2, 2], pads = [3, 1, 0, 2]>", "<auto_pad = \"SAME_LOWER\", strides = [2, 5]>");
  CheckCodes({"(float[2, 5, 9, 11] x, float[21, 5, 3, 3] const_w) => (float[?, ?, ?, ?] y)",
              "z = Conv " + attributes + " (X, W)"},
             "panels of codes");
  CheckCodes({"(float[2, 37, 9, 11] x, float[37, 1, 3, 3] const_w) => (float[?, ?, ?, ?] y)",
              "z = Conv " + absl::StrReplaceAll(attributes, {{"<", "<group = 37, "}}) + " (X, W)"},
             "depthwise codes");
}

TEST_CASE("Products of codes are exact for signed and unsigned codes with any zero points") {
  Coded coded{.input_zero = GENERATE("uint8 xz = {0}", "uint8 xz = {255}", "int8 xz = {-3}"),
              .weight_zero = GENERATE("int8 wz = {0}", "int8 wz = {-128}", "uint8 wz = {131}"),
              .result_zero = "int8 yz = {-7}"};
  coded.signature = "(float[3, 7, 70] x, float[70, 203] const_w) => (float[?, ?, ?] y)";
  coded.body = "z = MatMul(X, W)";
  CheckCodes(coded, "panels of codes");
  coded.signature = "(float[1, 70, 5, 30] x, float[70, 1, 5, 5] const_w) => (float[?, ?, ?, ?] y)";
  coded.body = "z = Conv <group = 70, pads = [2, 2, 2, 2]> (X, W)";
  CheckCodes(coded, "depthwise codes");
}

TEST_CASE("Without VNNI, no pair of products saturates") {
  // From codes of which no pair is large, through a few, to most. A scale of 0.001 makes every weight an extreme.
  const auto [zero, scale] =
      GENERATE(std::pair("0", "0.03125"), std::pair("0", "0.021"), std::pair("0", "0.0105"), std::pair("0", "0.0132"),
               std::pair("128", "0.036"), std::pair("0", "0.0009765625"));
  const std::string text = absl::StrCat(
      "g (float[45, 96] x, float[96, 40] const_w) => (float[45, 40] y) <uint8 xz = {", zero, "}, float xs = {", scale,
      "}, int8 wz = {0}, float ws = {", GENERATE("0.001", "0.02", "0.0315"),
      "}> { xq = QuantizeLinear(x, xs, xz) wq = QuantizeLinear(const_w, ws, wz) sums = MatMulInteger(xq, wq, xz) "
      "y = Cast <to = 1> (sums) }");
  CheckOnEachTarget(text, {.implementation = "panels of codes", .tolerance = 0});
}

TEST_CASE("A product of codes runs on oneDNN's kernel too") {
  const Coded coded{.signature = "(float[1, 6, 11, 13] x, float[150, 6, 3, 3] const_w) => (float[?, ?, ?, ?] y)",
                    .body = "z = Conv <pads = [1, 1, 1, 1]> (X, W)",
                    .weight_zero = GENERATE("int8 wz = {0}", "int8 wz = {5}"),
                    .weight_scale = "0.0625"};
  CheckOnednn(coded.Text(), {.implementation = "onednn:", .tolerance = 0, .skip = {"panel-codes"}});
}

TEST_CASE("What follows a quantized layer joins its step, with each rounding") {
  CheckCodes({"(float[1, 3, 6, 7] x, float[3, 3, 1, 1] const_w) => (float[?, ?, ?, ?] y)", R"(
      half = Constant <value = float {0.5}> ()  four = Constant <value = float[3] {4, 16, 0.25}> ()
      shift = Constant <value = float[3] {1, -0.5, 2}> ()
      c = Conv(X, W)  cq = QuantizeLinear(c, xs, xz)  C = DequantizeLinear(cq, xs, xz)
      n = BatchNormalization <epsilon = 0.0> (C, four, shift, shift, four)
      nq = QuantizeLinear(n, ys, yz)  N = DequantizeLinear(nq, ys, yz)
      s = Add(X, N)  r = Relu(s)  z = Mul(r, half))"},
             "panels of codes");
  CheckCodes({"(float[5, 16] x, float[3, 16] const_w) => (float[?, ?] y)", R"(
      codes = Constant <value = int32[3] {-9000, 0, 70000}> ()  scale = Constant <value = float {0.0001220703125}> ()
      bias = DequantizeLinear(codes, scale)  g = Gemm <transB = 1> (X, W, bias)  z = LeakyRelu <alpha = 0.25> (g))"},
             "panels of codes");
  CheckCodes({"(float[2, 8, 33] x, float[4, 8, 3] const_w) => (float[?, ?, ?] y)",
              "b = Constant <value = float[4] {1, 0.25, -3, 0}> ()  z = Conv <strides = [2]> (X, W, b)"},
             "panels of codes");
}

TEST_CASE("Pools, sums and joins of codes stay codes") {
  const std::string signature = "(float[2, 35, 8, 8] x) => (float[?, ?, ?, ?] y)";
  const std::string zero = GENERATE("uint8 xz = {128}", "int8 xz = {-20}");
  const auto check = [&](const std::string& body, const std::string& implementation, int steps) {
    CheckCodes({.signature = signature, .body = body, .input_zero = zero}, implementation, steps);
  };
  check("z = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 0, 0], ceil_mode = 1> (X)",
        "pool of codes", 2);
  check("z = AveragePool <kernel_shape = [2, 4], pads = [1, 1, 0, 2], count_include_pad = 1> (X)", "depthwise codes",
        1);
  check("z = GlobalAveragePool(X)", "depthwise codes", 1);
  check("t = Transpose <perm = [0, 1, 3, 2]> (X)  z = Add(X, t)", "codes", 1);
  check("t = Transpose <perm = [0, 1, 3, 2]> (X)  z = Mul(X, t)", "codes", 1);
  check("r = Relu(X)  z = Concat <axis = 1> (X, r)", "codes", 4);
  check("p = Constant <value = int64[8] {0, 0, 1, 2, 0, 0, 0, 1}> ()  z = Pad(X, p)", "codes", 2);
}

TEST_CASE("Dynamic quantization, the product and its rescaling are one step") {
  const std::string text = R"(g (float[2, 9, 50] x, float[50, 50] const_w, float[50] positive_s, float[50] const_b)
      => (float[2, 9, 50] y) <float ws = {0.01}, uint8 wz = {120}> {
    w = QuantizeLinear(const_w, ws, wz)  q, scale, zero = DynamicQuantizeLinear(x)
    sums = MatMulInteger(q, w, zero, wz)  real = Cast <to = 1> (sums)  both = Mul(scale, positive_s)
    scaled = Mul(real, both)  biased = Add(const_b, scaled)  sum = Add(biased, x)  y = Tanh(sum) })";
  CheckOnEachTarget(text, {.implementation = "panels of codes"});
  CHECK(CheckOnednn(text).steps.size() == 1);
}

}  // namespace
}  // namespace graphopt::testing
