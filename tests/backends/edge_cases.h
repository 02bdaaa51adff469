// Graphs at the edges of the ops, on which every backend must agree with the interpreter.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/substitute.h"

namespace graphopt::testing {

// Nodes that define `name` as `from` with NaN, infinities and a huge number at a few places, the first among them.
inline std::string Spoiled(std::string_view name, std::string_view from) {
  return absl::Substitute(R"(
    $0_shape = Shape($1) $0_size = Size($1) $0_all = Constant<value_ints = [-1]>() $0_flat = Reshape($1, $0_all)
    $0_far = Constant<value_ints = [0, 1009, 20011, 300007]>() $0_at = Mod($0_far, $0_size)
    $0_odd = Constant<value = float[4] {inf, nan, -inf, 1e30}>() $0_mixed = ScatterElements($0_flat, $0_at, $0_odd)
    $0 = Reshape($0_mixed, $0_shape) )",
                          name, from);
}

// `op` of an image and weights of these sizes, of which one is spoiled: the image, weights that are an input, or
// constant ones.
inline std::vector<std::string> WithEachOperandSpoiled(std::string_view op, std::string_view image,
                                                       std::string_view weights) {
  const auto graph = [&](std::string_view w, const std::string& spoiled, std::string_view operands) {
    return absl::Substitute(R"(<ir_version: 10, opset_import: ["": 21, "graphopt": 1]>
      g (float[$0] x, float[$1] $2) => (float[] y) { $3 y = $4 ($5) })",
                            image, weights, w, spoiled, op, operands);
  };
  return {graph("const_w", Spoiled("s", "x"), "s, const_w"), graph("w", Spoiled("s", "w"), "x, s"),
          graph("const_w", Spoiled("s", "const_w"), "x, s")};
}

inline std::vector<std::string> NonFiniteConvolutions() {
  const std::string_view cases[][3] = {
      {"Conv <pads = [1,2,0,1], strides = [2,1]>", "2,5,7,8", "19,5,3,3"},
      {"Conv <pads = [1,1,1,1], group = 9>", "1,9,6,7", "9,1,3,3"},
      {"Conv <pads = [1,1,1,1]>", "1,17,6,7", "1,17,3,3"},
      {"ConvTranspose <strides = [1,2], group = 2>", "1,6,9,5", "6,17,2,3"},
      {"ConvTranspose <strides = [2], group = 5>", "2,5,9", "5,1,3"},
      {"graphopt.ConvWeightGrad <kernel_shape = [3,2], pads = [1,1,1,0], group = 2>", "2,6,5,7", "2,10,5,7"},
  };
  std::vector<std::string> graphs;
  for (const auto& [op, image, weights] : cases) {
    for (std::string& graph : WithEachOperandSpoiled(op, image, weights)) graphs.push_back(std::move(graph));
  }
  return graphs;
}

inline constexpr const char* kEdgesOfOps[] = {
    "g (float[1,3,4,9] x) => (float[] y) { y = MaxPool <kernel_shape = [5,3], strides = [2,2]> (x) }",
    R"(g (float[1,3,4,9] x) => (float[] y) {
      y = AveragePool <kernel_shape = [7,3], strides = [7,2], count_include_pad = 1> (x) })",
    R"(<ir_version: 8, opset_import: ["": 17]> g (float[1,3,4,9] x) => (float[] y) {
      y = AveragePool <kernel_shape = [7,3], strides = [7,2], count_include_pad = 1> (x) })",
    R"(g (float[1,3,8] x) => (float[] y) { y = AveragePool <kernel_shape = [1], strides = [4], auto_pad = "SAME_UPPER"> (x) })",
    R"(g (float[1,3,6] x) => (float[] y) { y = MaxPool <kernel_shape = [2], dilations = [2], auto_pad = "SAME_UPPER"> (x) })",
    R"(g (float[1,3,12] x, float[2,3,1] w) => (float[] y) { y = Conv <strides = [6], auto_pad = "SAME_UPPER"> (x, w) })",
    R"(<ir_version: 8, opset_import: ["": 7]> g (float[1,2,10,10] x) => (float[] y) {
      y = Upsample <scales = [1.0, 1.0, 1.3, 2.3]> (x) })",
    R"(<ir_version: 10, opset_import: ["": 21, "graphopt": 1]> g (float[1,3,10] x, float[1,3,2] d) => (float[] y) {
      y = graphopt.MaxPoolGrad <kernel_shape = [2], strides = [5], auto_pad = "SAME_UPPER"> (d, x) })",
    R"(<ir_version: 10, opset_import: ["": 21, "graphopt": 1]> g (float[1,3,4] x, float[1,3,1] d) => (float[] y) {
      y = graphopt.AveragePoolGrad <kernel_shape = [5], strides = [3]> (d, x) })",
    "g (float[2,37,3] x) => (float[] y) { r = Sqrt(x) y = GlobalMaxPool(r) }",
    "g (float[2,3,37] x) => (float[] y) { r = Sqrt(x) y = GlobalMaxPool(r) }",
    "g (float[70] x) => (float[] y) { y = Celu <alpha = 1e10> (x) }",
    "g (float[2,77] x, float[77] s) => (float[] y) <float h = {1e30}> { z = Mul(x, h) y = LayerNormalization(z, s) }",
    "g (float[2,77] x, float[77] s) => (float[] y) <float h = {3e38}> { z = Add(x, h) y = LayerNormalization(z, s) }",
    R"(g (float[1,2,77] x, float[2] s) => (float[] y) <float h = {1e30}> {
      z = Mul(x, h) y = InstanceNormalization(z, s, s) })",
};

}  // namespace graphopt::testing
