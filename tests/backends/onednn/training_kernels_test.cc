// The kernels of a training step against the interpreter, on sizes that leave tails everywhere.
#include <algorithm>
#include <cstdlib>
#include <random>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "graphopt/backends/onednn.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/backends/harness.h"

namespace graphopt::testing {
namespace {

std::string WithOurOps(const std::string& graph) {
  return R"(<ir_version: 10, opset_import: ["": 21, "graphopt": 1]> )" + graph;
}

PlanSummary Check(const std::string& graph, const KernelCheck& check = {}) {
  return CheckOnednn(WithOurOps(graph), check);
}

void CheckEachTarget(const std::string& graph, const KernelCheck& check) {
  CheckOnEachTarget(WithOurOps(graph), check);
}

void CheckIsOptimizedOnednn(const std::string& graph) {
  const std::string plan =
      Check(graph, {.implementation = "onednn:", .tolerance = 3e-4, .skip = {"winograd"}}).ToString();
  INFO(plan);
  CHECK(plan.find("ref") == std::string::npos);
}

// Of a model with one result.
void CheckThreadsChangeNoBit(const std::string& graph) {
  const Model model = Parse(WithOurOps(graph));
  const std::vector<Datum> inputs = ValueOf(SampleInputs(model, {1, 2, 7}));
  const auto run = [&](int threads) {
    const Datum result = ValueOf(ValueOf(Executable::Compile(model, OnednnBackend({threads}))).Run(inputs))[0];
    return std::get<Tensor>(result).ToDoubles();
  };
  INFO(graph);
  CHECK(run(1) == run(3));
}

TEST_CASE("Winograd with weights that change", "[training kernels]") {
  const auto graph = [](const char* op, const char* image, const char* weights, const char* bias) {
    return absl::Substitute(R"(g (float[$1] x, float[$2,3,3] v, float[$3] b) => (float[] y) <float s = {0.1}> {
      w = Mul(v, s) y = $0 (x, w, b) })",
                            op, image, weights, bias);
  };
  const KernelCheck large{.implementation = "winograd 4x4", .tolerance = 3e-4};
  const KernelCheck small{.implementation = "winograd 2x2", .tolerance = 3e-4};
  CheckEachTarget(graph("Conv <pads = [0,2,1,0]>", "2,67,12,15", "70,67", "70"), large);
  CheckEachTarget(graph("Conv <pads = [1,1,1,1]>", "45,67,2,2", "77,67", "77"), small);
  CheckEachTarget(graph("ConvTranspose <pads = [1,0,2,1]>", "2,67,12,15", "67,70", "70"), large);
  CheckEachTarget(graph("ConvTranspose <pads = [3,1,0,4]>", "3,33,17,18", "33,30", "30"), large);
  CheckEachTarget(graph("ConvTranspose <pads = [1,1,1,1]>", "25,45,2,2", "45,67", "67"), small);
  const PlanSummary both = Check(R"(g (float[2,32,16,15] x, float[32,32,3,3] const_w) => (float[] y, float[] z) {
    y = Conv(x, const_w) z = ConvTranspose(x, const_w) })",
                                 {.tolerance = 1e-3});
  const auto transposed = std::ranges::find(both.steps, "ConvTranspose", &StepInfo::op);
  REQUIRE(transposed != both.steps.end());
  CHECK(transposed->implementation.starts_with("winograd"));
}

TEST_CASE("Winograd's gradient of the weights", "[training kernels]") {
  const auto graph = [](const char* image, const char* gradient, const char* pads) {
    return absl::Substitute(R"(g (float[$0] x, float[$1] d) => (float[] w, float[] b) <float s = {0.05}> {
      dy = Mul(d, s) w, b = graphopt.ConvWeightGrad <kernel_shape = [3,3], pads = [$2]> (x, dy) })",
                            image, gradient, pads);
  };
  const KernelCheck large{.implementation = "winograd 4x4", .tolerance = 3e-4};
  CheckEachTarget(graph("2,67,12,15", "2,70,11,15", "0,2,1,0"), large);
  CheckEachTarget(graph("9,19,30,31", "9,21,30,31", "1,1,1,1"), large);
  CheckEachTarget(graph("25,45,2,2", "25,131,2,2", "1,1,1,1"), {.implementation = "winograd 2x2"});
}

TEST_CASE("gradients of convolutions of every geometry", "[training kernels]") {
  struct Case {
    const char* image;
    const char* weights;
    const char* gradient;
    const char* attributes;
  };
  for (const auto [image, weights, gradient, attributes] : {
           Case{"3,3,9,8", "19,3,3,3", "3,19,9,8", "kernel_shape = [3,3], pads = [1,1,1,1]"},
           Case{"2,17,9,8", "7,17,3,2", "2,7,5,8", "kernel_shape = [3,2], strides = [2,1], pads = [1,0,2,1]"},
           Case{"2,18,7,7", "33,18,1,1", "2,33,4,4", "kernel_shape = [1,1], strides = [2,2]"},
           Case{"2,6,9,8", "4,3,3,3", "2,4,5,6", "kernel_shape = [3,3], group = 2, dilations = [2,1]"},
           Case{"2,21,6,7", "21,1,3,3", "2,21,6,7", R"(kernel_shape = [3,3], group = 21, auto_pad = "SAME_UPPER")"},
           Case{"2,4,17", "3,4,5", "2,3,17", "kernel_shape = [5], pads = [6,2], dilations = [2]"},
           Case{"1,2,5,4,6", "3,2,2,3,1", "1,3,4,2,6", "kernel_shape = [2,3,1]"},
       }) {
    CheckIsOptimizedOnednn(absl::Substitute(
        R"(g (float[$0] x, float[$1] w, float[$2] dy) => (float[] dx, float[] dw, float[] db) {
          dx = ConvTranspose <$3> (dy, w) dw, db = graphopt.ConvWeightGrad <$3> (x, dy) })",
        image, weights, gradient, attributes));
  }
}

TEST_CASE("no geometry of a convolution or its gradients meets a slow kernel of oneDNN", "[training kernels][avx2]") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto between = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  std::set<std::string> on_panels;
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t rank = between(1, 3), group = between(1, 3), inputs = between(1, 19), outputs = between(1, 19);
    Sizes image = {2, group * inputs}, gradient = {2, group * outputs}, kernel, strides, dilations, pads(2 * rank);
    for (int64_t axis = 0; axis < rank; ++axis) {
      kernel.push_back(between(1, 3)), strides.push_back(between(1, 3)), dilations.push_back(between(1, 2));
      gradient.push_back(between(3, rank == 1 ? 70 : 4));
      pads[axis] = between(0, 1), pads[rank + axis] = between(0, 1);
      image.push_back((gradient.back() - 1) * strides[axis] + (kernel[axis] - 1) * dilations[axis] + 1 - pads[axis] -
                      pads[rank + axis]);
    }
    Sizes weights = {group * outputs, inputs};
    weights.insert(weights.end(), kernel.begin(), kernel.end());
    const std::string attributes =
        absl::Substitute("<group = $0, kernel_shape = $1, strides = $2, dilations = $3, pads = $4>", group,
                         ToString(kernel), ToString(strides), ToString(dilations), ToString(pads));
    const std::string graph = absl::Substitute(
        R"(g (float$0 x, float$1 $4, float$2 dy, float[$5] b) => (float[] y, float[] dx, float[] dw, float[] db) {
          y = Conv $3 (x, $4) dx = ConvTranspose $3 (dy, $4, b) dw, db = graphopt.ConvWeightGrad $3 (x, dy) })",
        ToString(image), ToString(weights), ToString(gradient), attributes, trial % 2 == 0 ? "w" : "const_w",
        group * inputs);
    INFO(graph);
    for (const StepInfo& step : Check(graph, {.tolerance = 1e-3}).steps) {
      CHECK(step.implementation.find("ref") == std::string::npos);
      if (step.implementation == "panels by tap") on_panels.insert(step.op);
    }
  }
  // CTest also runs this with oneDNN held to AVX2, where it is known to lack kernels for both gradients.
  if (std::getenv("ONEDNN_MAX_CPU_ISA")) CHECK(on_panels.size() == 2);
}

TEST_CASE("the gradient of a bias is merged into that of the weights", "[training kernels]") {
  const auto sums_left = [](const std::string& axes, const std::string& body) {
    return CountSteps(Check(absl::Substitute(R"(g (float[2,5,6,7] x, float[2,9,5,5] dy) => (float[] w, float[] b)
      <int64[3] a = {$0}> { $1 })",
                                             axes, body)),
                      "ReduceSum");
  };
  const std::string weights = " w = graphopt.ConvWeightGrad <kernel_shape = [2,3]> (t, dy) ";
  CHECK(sums_left("0,2,3", "t = Tanh(x)" + weights + "b = ReduceSum(dy, a)") == 0);
  CHECK(sums_left("3,0,2", "t = Tanh(x) s = ReduceSum <keepdims = 0> (dy, a) b = Neg(s)" + weights) == 0);
  CHECK(sums_left("0,1,3", "t = Tanh(x)" + weights + "b = ReduceSum(dy, a)") == 1);
  // Here the image depends on the sum.
  CHECK(sums_left("0,2,3", "b = ReduceSum(dy, a) m = ReduceMax(b) t = Mul(x, m)" + weights) == 1);
}

std::string BatchNormStep(const std::string& shape, int channels, const std::string& body) {
  return absl::Substitute(
      R"(g (float[$0] x, float[$0] dy, float[$1] s, float[$1] b, int64 k) => (float[] z, float[] dx, float[] ds, float[] db)
      <float zero = {0}> {
        m, v = graphopt.ChannelMoments(x) n = BatchNormalization <epsilon = 0.01> (x, s, b, m, v) $2
        dx, ds, db = graphopt.BatchNormalizationGrad <epsilon = 0.01> (dn, x, s, m, v) })",
      shape, channels, body);
}

TEST_CASE("batch normalization and its gradient", "[training kernels]") {
  const std::string rectified = "y = Relu(n) p = Greater(y, zero) ";
  const std::string dropout = " = graphopt.KeyedDropout <ratio = 0.3, stream = 5> ";
  const std::string dropped = rectified + "z" + dropout + "(y, k) d" + dropout + "(dy, k) dn = Where(p, d, zero)";
  for (const auto& [shape, channels] : {std::pair{"5,19,23,21", 19}, {"7,70", 70}, {"3,1,50", 1}}) {
    const KernelCheck fused{.implementation = "RectifiedBatchNormGrad", .tolerance = 3e-4};
    CheckEachTarget(BatchNormStep(shape, channels, "z = Neg(n) dn = Neg(dy)"), {"batch-norm-grad", false, 3e-4});
    CheckEachTarget(BatchNormStep(shape, channels, rectified + "z = Neg(y) dn = Where(p, dy, zero)"), fused);
    CheckEachTarget(BatchNormStep(shape, channels, dropped), fused);
  }
  const PlanSummary plan = Check(BatchNormStep("7,70", 70, dropped));
  CHECK(plan.steps.size() == 3);
  Check(BatchNormStep("7,70", 70, dropped), {.implementation = "[dropout]", .skip = {"fuse-batch-norm"}});
  // The Relu is of another tensor, so its signs cannot be found from x.
  const std::string other = "z = Relu(dy) p = Greater(z, zero) dn = Where(p, n, zero)";
  CHECK(CountSteps(Check(BatchNormStep("7,70", 70, other)), "BatchNormalizationGrad") == 1);
  CheckThreadsChangeNoBit(R"(g (float[9,19,23,21] x, float[9,19,23,21] dy, float[19] s) => (float[] dx) {
    m, v = graphopt.ChannelMoments(x) dx = graphopt.BatchNormalizationGrad(dy, x, s, m, v) })");
}

TEST_CASE("moments of channels far from zero", "[training kernels]") {
  CheckEachTarget(R"(g (float[9,19,23,21] x) => (float[] m, float[] v) <float c = {1000}> {
    far = Add(x, c) m, v = graphopt.ChannelMoments(far) })",
                  {"moments"});
}

TEST_CASE("gradients of pooling", "[training kernels]") {
  for (const auto& [image, attributes] : {
           std::pair{"3,19,9,8", "kernel_shape = [2,2], strides = [2,2]"},
           {"1,70,21,22", "kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1], ceil_mode = 1"},
           {"2,5,17", "kernel_shape = [3], dilations = [2], pads = [2,1]"},
           {"2,3,4,5,6", R"(kernel_shape = [2,3,2], strides = [1,2,2], auto_pad = "SAME_LOWER")"},
       }) {
    for (const auto& [op, more] :
         {std::pair{"MaxPool", ""}, {"AveragePool", ""}, {"AveragePool", ", count_include_pad = 1"}}) {
      // Rounding makes ties.
      CheckEachTarget(absl::Substitute(R"(g (float[$0] x) => (float[] dx) {
        r = Round(x) dy = AveragePool <$1> (x) dx = graphopt.$2Grad <$1$3> (dy, r) })",
                                       image, attributes, op, more),
                      {"unpool"});
    }
  }
}

TEST_CASE("dropout draws the same in every layout", "[training kernels]") {
  for (const char* perm : {"0,1,2,3", "0,3,1,2", "3,2,1,0", "1,0,2,3"}) {
    CheckEachTarget(
        absl::Substitute(R"(g (float[5,21,13,19] x, int64 k) => (float[] y) <int64 big = {-99887766554433}> {
      key = Add(k, big) t = Transpose <perm = [$0]> (x) y = graphopt.KeyedDropout <ratio = 0.7, stream = 2> (t, key) })",
                         perm),
        {.implementation = "[dropout]", .tolerance = 0});
  }
}

TEST_CASE("sums over any axes move no data first", "[training kernels]") {
  for (unsigned set = 1; set < 16; ++set) {
    Sizes axes;
    for (unsigned axis = 0; axis < 4; ++axis) {
      if ((set >> axis & 1U) != 0) axes.push_back(axis);
    }
    const std::string graph = absl::Substitute(
        "g (float[37,3,41,35] x) => (float[] y) <int64[$0] a = {$1}> { y = ReduceSum <keepdims = 0> (x, a) }",
        axes.size(), absl::StrJoin(axes, ","));
    CHECK(Check(graph, {.implementation = "reduce-", .tolerance = 1e-3}).steps.size() == 1);
    CheckThreadsChangeNoBit(graph);
  }
}

TEST_CASE("long sums stay accurate", "[training kernels]") {
  // Added up in order, these would be off by a hundredth.
  for (const char* shape : {"2000003", "1000003,2"}) {
    Check(absl::Substitute(R"(g (float[$0] x) => (float[] y) <int64[1] a = {0}, float c = {0.1}> {
      m = Min(x, c) t = Max(m, c) y = ReduceSum(t, a) })",
                           shape),
          {.implementation = "reduce-", .tolerance = 2e-6});
  }
}

}  // namespace
}  // namespace graphopt::testing
