// Convolutions and their gradients against the interpreter.
#include <catch2/generators/catch_generators_range.hpp>
#include <random>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "tests/backends/opencl/harness.h"

namespace graphopt::testing {
namespace {

constexpr std::string_view kOpsets = R"(<ir_version: 10, opset_import: ["": 23, "graphopt": 1]>)";

struct Case {
  std::string image;
  std::string other;
  std::string attributes;
  std::string implementation = "product_";
};

void CheckAsProduct(const std::string& text, const std::string& implementation) {
  CheckOpenCl(text, {.implementation = implementation, .tolerance = 3e-4}, {Shaped::kLikeCpu, Shaped::kLikeGpu});
}

// With weights that are constant, and that are not.
void CheckWithWeights(const std::string& op, const Case& c) {
  for (const char* name : {"w", "const_w"}) {
    CheckAsProduct(absl::Substitute("g (float[$0] x, float[$1] $2) => (float[] y) { y = $3 <$4> (x, $2) }", c.image,
                                    c.other, name, op, c.attributes),
                   c.implementation);
  }
}

TEST_CASE("convolutions of each geometry on OpenCL", "[opencl][convolution]") {
  for (const Case& c : std::vector<Case>{
           {"2,5,7,6", "7,5,3,2", "strides = [2,1], pads = [1,0,2,1]"},
           {"1,3,9,8", "35,3,5,5", "strides = [2,2], pads = [2,2,2,2]"},
           {"1,3,2,30", "2,3,2,3", "pads = [1,1,1,1]"},
           {"1,6,6,5", "4,3,3,3", "group = 2, dilations = [2,1], auto_pad = \"SAME_LOWER\""},
           {"2,4,11", "3,4,5", "pads = [9,2], dilations = [2]"},
           {"1,2,4,3,5", "3,2,2,3,2", "pads = [1,0,1,0,1,1], strides = [2,1,2]"},
           {"2,19,3,5", "5,19,1,1", "group = 1"},
           {"2,3,5,4", "5,3,1,1", "strides = [2,2]"},
           {"2,3,2,2", "5,3,1,1", "pads = [0,0,1,1]"},
           {"1,59,3,3", "3,59,3,3", "pads = [1,0,0,1]", "in parts"},
           {"2,69,4,3", "69,1,3,3", "group = 69, pads = [1,1,1,1]", "product_depthwise"},
           {"1,7,7,5", "21,1,3,2", "group = 7, strides = [2,1], dilations = [1,2]", "product_depthwise"},
           {"2,5,3,2", "5,1,1,1", "group = 5, strides = [2,1]", "product_depthwise"},
       }) {
    CheckWithWeights("Conv", c);
  }
}

TEST_CASE("a convolution takes a bias, a residual and an activation", "[opencl][convolution]") {
  for (const int group : {1, 3, 6}) {
    const std::string text = absl::Substitute(
        R"(g (float[2,6,4,3] x, float[6,$1,3,3] const_w, float[6] b, float[2,6,4,3] r) => (float[] y) {
          c = Conv <group = $0, pads = [1,1,1,1]> (x, const_w, b) a = Add(c, r) y = Relu(a) })",
        group, 6 / group);
    CheckOpenCl(text, {"FusedConv"}, {Shaped::kLikeCpu, Shaped::kLikeGpu, Shaped::kLikeSmallGpu});
  }
}

TEST_CASE("transposed convolutions on OpenCL", "[opencl][convolution]") {
  for (const Case& c : std::vector<Case>{
           {"2,3,4,3", "3,5,3,3", "pads = [1,1,1,1]"},
           {"1,3,3,4", "3,2,4,3", "strides = [2,3], pads = [1,0,2,1], output_padding = [1,2]"},
           {"2,3,3,2", "3,2,1,1", "strides = [2,2], output_padding = [1,1]"},
           {"1,2,5", "2,3,4", "strides = [4], dilations = [6], pads = [3,1]"},
           {"1,2,1", "2,3,2", "strides = [5]"},
           {"1,4,3,3", "4,3,2,3", "group = 2, strides = [2,1], dilations = [3,2], auto_pad = \"SAME_UPPER\""},
           {"1,2,2,3,2", "2,2,2,2,3", "strides = [1,2,2], output_shape = [3,6,6]"},
           {"1,5,3,3", "5,1,4,4", "group = 5, strides = [2,2], pads = [1,1,1,1]", "product_depthwise"},
           {"1,3,4", "3,2,3", "group = 3, strides = [2]", "product_depthwise"},
       }) {
    CheckWithWeights("ConvTranspose", c);
  }
  CheckAsProduct(R"(g (float[1,4,3] x, float[4,3,1] w, float[6] b) => (float[] y) {
    y = ConvTranspose <group = 2, strides = [2]> (x, w, b) })",
                 "product_");
}

TEST_CASE("the gradients of a convolution's weights and bias on OpenCL", "[opencl][convolution]") {
  for (const Case& c : std::vector<Case>{
           {"3,5,4,3", "3,35,4,3", "kernel_shape = [3,3], pads = [1,1,1,1]"},
           {"1,2,8,7", "1,3,4,3", "kernel_shape = [2,3], strides = [2,1], dilations = [1,2], pads = [1,0,0,0]"},
           {"2,4,5", "2,6,3", "kernel_shape = [3], group = 2, strides = [2], auto_pad = \"SAME_UPPER\""},
           {"2,3,3,2,3", "2,2,2,2,2", "kernel_shape = [2,1,2]"},
           {"2,3,1,1", "2,5,1,1", "kernel_shape = [1,1]"},
           {"5,1,11,10", "5,2,11,10", "kernel_shape = [1,3], pads = [0,1,0,1]", "in parts"},
           {"2,7,4,3", "2,7,4,3", "kernel_shape = [3,3], group = 7, pads = [1,1,1,1]", "product_depthwise"},
           {"3,2,180", "3,6,178", "kernel_shape = [3], group = 2", "product_depthwise in parts"},
       }) {
    CheckAsProduct(absl::Substitute(R"($3 g (float[$0] x, float[$1] dy) => (float[] dw, float[] db) {
      dw, db = graphopt.ConvWeightGrad <$2> (x, dy) })",
                                    c.image, c.other, c.attributes, kOpsets),
                   c.implementation);
  }
}

// A convolution and its two gradients, which have one geometry.
TEST_CASE("convolutions of random geometry on OpenCL", "[opencl][convolution]") {
  std::mt19937 random(GENERATE(range(0U, 8U)));
  const auto pick = [&](int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random() % (most - least + 1));
  };
  const int64_t rank = pick(1, 3);
  const int64_t group = pick(1, 3);
  const int64_t channels = pick(1, 3);
  Sizes x = {pick(1, 2), group * channels}, w = {group * pick(1, 3), channels}, y = {x[0], w[0]};
  Sizes strides, dilations, pads(2 * rank);
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t extent = (w.emplace_back(pick(1, 3)) - 1) * dilations.emplace_back(pick(1, 3)) + 1;
    const int64_t padding = (pads[i] = pick(0, 2)) + (pads[rank + i] = pick(0, 2));
    x.push_back(std::max<int64_t>(extent - padding, 1) + pick(0, 9 / rank / rank));
    y.push_back((x.back() + padding - extent) / strides.emplace_back(pick(1, 3)) + 1);
  }
  const auto list = [](const Sizes& sizes) { return absl::StrJoin(sizes, ","); };
  const std::string attributes =
      absl::Substitute("group = $0, kernel_shape = [$1], strides = [$2], dilations = [$3], pads = [$4]", group,
                       list({w.begin() + 2, w.end()}), list(strides), list(dilations), list(pads));
  Sizes added(rank);
  for (int64_t i = 0; i < rank; ++i) {
    added[i] = x[i + 2] + pads[i] + pads[rank + i] - (y[i + 2] - 1) * strides[i] - (w[i + 2] - 1) * dilations[i] - 1;
  }
  CheckAsProduct(
      absl::Substitute(R"($0 g (float[$1] x, float[$2] $3, float[$4] dy) => (float[] y, float[] dx, float[] dw) {
    y = Conv <$5> (x, $3) dx = ConvTranspose <$5, output_padding = [$6]> (dy, $3) dw = graphopt.ConvWeightGrad <$5> (x, dy) })",
                       kOpsets, list(x), list(w), pick(0, 1) == 0 ? "w" : "const_w", list(y), attributes, list(added)),
      "product_");
}

}  // namespace
}  // namespace graphopt::testing
