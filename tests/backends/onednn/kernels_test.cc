// The fast kernels against the interpreter, on sizes that leave tails everywhere.
#include "absl/strings/substitute.h"
#include "graphopt/backends/onednn.h"
#include "tests/backends/harness.h"

namespace graphopt::testing {
namespace {

// `body` reads c, which is x with channels last.
std::string AfterConv(const std::string& body, const std::string& more_inputs = "", const std::string& constants = "") {
  return absl::Substitute(
      "g (float[2,3,11,13] x, float[19,3,1,1] const_w $1) => (float[] y) <int64 unused = {0} $2> { c = Conv(x, "
      "const_w) $0 }",
      body, more_inputs, constants);
}

TEST_CASE("Winograd convolution", "[kernels]") {
  const auto conv = [](const std::string& image, const std::string& weights, const std::string& pads,
                       const std::string& tail) {
    return absl::Substitute(R"(g (float[$0] x, float[$1,3,3] const_w) => (float[] y) <float s = {0.1}> {
      w = Mul(const_w, s) c = Conv <pads = [$2]> (x, w) $3 })",
                            image, weights, pads, tail);
  };
  const KernelCheck check{.implementation = "winograd", .tolerance = 3e-4};
  CheckOnEachTarget(conv("1,19,30,23", "21,19", "1,1,1,1", "y = Relu(c)"), check);
  CheckOnEachTarget(conv("3,33,13,17", "70,33", "0,2,1,0", "y = Gelu(c)"), check);
  CheckOnEachTarget(conv("2,32,16,15", "32,32", "1,1,1,1", "t = Tanh(x) a = Add(c, t) y = LeakyRelu(a)"), check);
}

TEST_CASE("convolutions of every geometry", "[kernels]") {
  for (const char* graph : {
           "g (float[2,5,9,8] x, float[7,5,3,2] const_w, float[7] const_b) => (float[] y) { c = Conv <strides = [2,1], "
           "pads = [1,0,2,1]> (x, const_w, const_b) y = HardSwish(c) }",
           "g (float[2,3,31,29] x, float[20,3,7,7] const_w) => (float[] y) { y = Conv <strides = [2,2], pads = "
           "[3,3,3,3]> (x, const_w) }",
           "g (float[1,3,32,48] x, float[70,3,16,16] const_w) => (float[] y) { y = Conv <strides = [16,16]> (x, "
           "const_w) }",
           "g (float[1,6,9,8] x, float[4,3,3,3] w) => (float[] y) { y = Conv <group = 2, dilations = [2,1], auto_pad = "
           "\"SAME_LOWER\"> (x, w) }",
           "g (float[2,21,9,23] x, float[21,1,3,3] const_w, float[21] const_b) => (float[] y) { c = Conv <group = 21, "
           "pads = [1,1,1,1]> (x, const_w, const_b) a = Add(c, x) y = Relu(a) }",
           "g (float[1,37,15,14] x, float[37,1,5,5] const_w) => (float[] y) { c = Conv <group = 37, strides = [2,2], "
           "pads = [2,1,2,3]> (x, const_w) y = Swish(c) }",
           "g (float[1,16,9,9] x, float[16,1,7,7] const_w) => (float[] y) { y = Conv <group = 16, pads = [3,3,3,3]> "
           "(x, const_w) }",
           "g (float[1,5,9,12] x, float[5,1,3,3] const_w) => (float[] y) { y = Conv <group = 5, dilations = [2,2], "
           "pads = [2,2,2,2]> (x, const_w) }",
           "g (float[2,4,17] x, float[3,4,5] const_w) => (float[] y) { y = Conv <pads = [6,2], dilations = [2]> (x, "
           "const_w) }",
           "g (float[1,2,5,4,6] x, float[3,2,2,3,1] const_w) => (float[] y) { y = Conv(x, const_w) }",
           "g (float[2,67,5,7] x, float[67,67,1,1] const_w) => (float[] y) { c = Conv(x, const_w) a = Add(c, x) y = "
           "Sigmoid(a) }",
           "g (float[2,9,7,7] x, float[5,9,1,1] const_w) => (float[] y) { y = Conv <strides = [2,2]> (x, const_w) }",
       }) {
    CheckOnEachTarget(graph, {.implementation = "FusedConv", .tolerance = 3e-4, .skip = {"depthwise-conv"}});
  }
}

TEST_CASE("convolutions with few result channels", "[kernels]") {
  for (const char* graph : {
           "g (float[2,13,9,21] x, float[1,13,3,3] const_w, float[1] const_b) => (float[] y) { c = Conv <pads = "
           "[1,1,1,1]> (x, const_w, const_b) y = Relu(c) }",
           "g (float[1,7,12,40] x, float[1,7,2,5] w) => (float[] y) { c = Conv <strides = [3,2], pads = [3,6,0,2]> (x, "
           "w) y = Tanh(c) }",
           "g (float[1,17,3,2] x, float[1,17,3,5] const_w, float[1,1,3,2] r) => (float[] y) { c = Conv <pads = "
           "[1,2,1,2]> (x, const_w) t = Neg(r) y = Add(c, t) }",
       }) {
    CheckOnEachTarget(graph, {.implementation = "narrow-conv", .tolerance = 3e-4});
  }
  CheckOnednn("g (float[1,20,9,21] x, float[2,20,3,3] const_w) => (float[] y) { y = Conv(x, const_w) }",
              {.tolerance = 3e-4});
}

TEST_CASE("matrix products", "[kernels]") {
  for (const char* graph : {
           "g (float[2,37,29] x, float[29,131] const_w, float[131] const_b) => (float[] y) { m = MatMul(x, const_w) a "
           "= Add(m, const_b) y = Gelu <approximate = \"tanh\"> (a) }",
           "g (float[7,1100] x, float[70,1100] const_w, float[7,70] r) => (float[] y) { t = Tanh(r) m = Gemm <transB = "
           "1> (x, const_w) a = Add(m, t) y = Relu(a) }",
           "g (float[9,5] x, float[9,3] w, float[5,1] c) => (float[] y) { y = Gemm <transA = 1, alpha = 0.5, beta = "
           "2.0> (x, w, c) }",
           "g (float[3,1,13,17] x, float[2,17,19] w) => (float[] y) { y = MatMul(x, w) }",
           "g (float[5,27,16] x) => (float[] y) { t = Transpose <perm = [0,2,1]> (x) y = MatMul(x, t) }",
           "g (float[4,3,5,6] x, float[6,7] const_w) => (float[] y) { t = Transpose <perm = [2,0,1,3]> (x) y = "
           "MatMul(t, const_w) }",
           "g (float[11] x, float[2,11,3] w) => (float[] y) { y = MatMul(x, w) }",
           "g (float[2,5,11] x, float[11] const_w) => (float[] y) { y = MatMul(x, const_w) }",
       }) {
    CheckOnEachTarget(graph, {.implementation = "panels", .tolerance = 1e-3});
    CheckOnednn(graph, {.implementation = "onednn:", .tolerance = 1e-3, .skip = {"panel-matmul"}});
  }
}

TEST_CASE("attention and rotary embedding", "[kernels]") {
  for (const char* graph : {
           "g (float[2,4,37,24] q, float[2,2,70,24] k, float[2,2,70,72] v, float[2,1,37,70] m) => (float[] y) { y = "
           "Attention(q, k, v, m) }",
           "g (float[1,90,48] q, float[1,90,16] k, float[1,90,16] v) => (float[] y) { y = Attention <q_num_heads = 3, "
           "kv_num_heads = 1, is_causal = 1, scale = 0.3> (q, k, v) }",
           "g (float[1,2,5,8] q, float[1,2,33,8] k, float[1,2,33,8] v, bool[5,33] m) => (float[] y) { y = Attention(q, "
           "k, v, m) }",
       }) {
    CheckOnEachTarget(graph, {.implementation = "[attention]", .skip = {"few-queries"}});
  }
  CheckOnEachTarget(
      "g (float[2,3,5,38] x, float[2,5,19] c, float[2,5,19] s) => (float[] y) { y = RotaryEmbedding(x, c, s) }",
      {"[rotary]"});
}

TEST_CASE("padding in each mode and layout", "[kernels]") {
  for (const char* mode : {"constant", "reflect", "edge", "wrap"}) {
    CheckOnednn(AfterConv(absl::Substitute(R"(y = Pad <mode = "$0"> (c, p, v))", mode), ", float v",
                          ", int64[8] p = {0,0,2,-1,0,0,-3,15}"),
                {"pad2d"});
    CheckOnednn(
        absl::Substitute(
            R"(g (int64[2,3,4,5,6] x) => (int64[] y) <int64[10] p = {0,1,2,0,1,0,0,1,3,2}> { y = Pad <mode = "$0"> (x, p) })",
            mode),
        {"pad3d"});
  }
}

TEST_CASE("data moves in the propagated layout", "[kernels]") {
  const PlanSummary plan = CheckOnednn(
      AfterConv("j = Concat <axis = 1> (c, x, c) s = Slice(j, a, b, axes, steps) y = Gather <axis = 1> (s, i)", "",
                ", int64[2] a = {1,-2}, int64[2] b = {40,0}, int64[2] axes = {1,3}, int64[2] steps = {3,-2}, int64[3] "
                "i = {4,-1,0}"));
  // One for the input and one for the output.
  CHECK(std::ranges::count(plan.steps, "Reorder", &StepInfo::op) == 2);
  CheckOnednn(AfterConv("a, b, d = Split <axis = 2, num_outputs = 3> (c) y = Concat <axis = 2> (d, a)"));
  CheckOnednn(AfterConv("y = Tile(c, r)", "", ", int64[4] r = {1,2,1,3}"));
  CheckOnednn(AfterConv("r = Reshape(c, s) t = Transpose <perm = [0,3,1,2]> (r) y = Flatten <axis = 2> (t)", "",
                        ", int64[4] s = {2,19,13,11}"));
  CheckOnednn("g (bool[3,1,5] x) => (bool[] y) <int64[4] s = {2,3,70,5}> { y = Expand(x, s) }");
  CheckOnednn("g (float[40,130,67] x) => (float[] y) { y = Transpose <perm = [2,0,1]> (x) }");
  CheckOnednn("g (float[2,4,5] x, int64[2,7,1] i) => (float[] y) { y = GatherND <batch_dims = 1> (x, i) }");
  CheckOnednn("g (float[3,4,5] x, int32[2,7,3] i) => (float[] y) { y = GatherElements <axis = 1> (x, i) }");
  CheckOnEachTarget(
      "g (float[50,19] const_t, int64[33,5] i) => (float[] y) <int64[1] a = {1}> { r = Gather(const_t, i) y = "
      "ReduceSum <keepdims = 0> (r, a) }",
      {"embedding-bag"});
}

TEST_CASE("producers write into a Concat, and contiguous parts are views", "[kernels]") {
  CheckOnEachTarget(
      R"(g (float[2,3,20,24] x, float[32,3,1,1] const_a, float[17,32,3,3] const_b, float[5,3,1,1] const_c) => (float[] y)
      <float[4] s = {1,1,2,2}, int64[8] p = {0,0,5,4,0,0,5,8}> {
    a = Conv(x, const_a) t = Tanh(a) b = Conv <pads = [1,1,1,1]> (t, const_b) c = Conv(x, const_c)
    small = MaxPool <kernel_shape = [2,2], strides = [2,2]> (t)
    r = Resize <mode = "linear"> (small, , s) q = Pad <mode = "reflect"> (small, p)
    j = Concat <axis = 1> (c, r, b, q) y = Neg(j) })",
      {.implementation = "[in place]", .tolerance = 1e-3});
  CheckOnednn(AfterConv("y = Concat <axis = 1> (x, c, x)"), {"partly in place"});
  const PlanSummary plan = CheckOnednn(R"(g (float[4,5,7] x) => (float[] y, float[] b, float[] z) <int64 i = {-1}> {
    t = Tanh(x) a, b = Split <num_outputs = 2> (t) y = Exp(a) z = Gather(x, i) })");
  CHECK(plan.steps.size() == 2);
}

TEST_CASE("resizing and pooling", "[kernels]") {
  for (const char* attributes : {R"(mode = "nearest")", R"(mode = "linear")",
                                 R"(mode = "cubic", coordinate_transformation_mode = "align_corners")"}) {
    const std::string resize = absl::Substitute("y = Resize <$0> (c, , s)", attributes);
    CheckOnEachTarget(AfterConv(resize, "", ", float[4] s = {1,1,2,0.6}"), {"[resize]"});
    CheckOnednn(AfterConv(resize, "", ", float[4] s = {1,1,4.5,5}"), {"[resize]"});
    CheckOnednn(AfterConv(resize, "", ", float[4] s = {1,1,0.5,1.5}"), {"[resize]"});
    CheckOnednn("g (float[2,3,9] c) => (float[] y) <float[3] s = {1,1,1.5}> {" + resize + "}", {"[resize]"});
  }
  CheckOnednn(AfterConv("y = MaxPool <kernel_shape = [3,2], strides = [2,2], pads = [1,0,1,0], ceil_mode = 1> (c)"),
              {"[pool]"});
  CheckOnednn(
      AfterConv("y = AveragePool <kernel_shape = [2,2], strides = [2,2], ceil_mode = 1, count_include_pad = 1> (c)"),
      {"[pool]"});
  CheckOnednn(AfterConv("y = AveragePool <kernel_shape = [4,4], strides = [2,2], pads = [1,1,1,1], ceil_mode = 1, "
                        "count_include_pad = 1> (c)"),
              {"[pool]"});
}

TEST_CASE("pools of any window", "[kernels]") {
  for (const char* op : {"MaxPool <", "AveragePool <", "AveragePool <count_include_pad = 1, "}) {
    for (const char* window : {"kernel_shape = [3,3], pads = [1,1,1,1]", "kernel_shape = [14,13], pads = [3,3,3,3]",
                               "kernel_shape = [2,2], dilations = [12,14], pads = [1,1,1,1]",
                               "kernel_shape = [2,1], strides = [5,4], auto_pad = \"SAME_LOWER\""}) {
      CheckOnEachTarget(absl::Substitute("g (float[2,75,11,13] x) => (y) { y = $0$1> (x) }", op, window), {"[pool]"});
    }
    CheckOnednn(
        absl::Substitute(
            "g (float[2,3,4,5,3,6] x) => (y) { y = $0kernel_shape = [2,3,1,2], pads = [1,0,0,1,0,2,0,1]> (x) }", op),
        {"[pool]"});
  }
}

TEST_CASE("the maximum of a window of only -inf or NaN is that", "[kernels]") {
  for (const char* holes : {"r = Relu(c) h = Log(r)", "h = Sqrt(c)"}) {
    for (const char* window : {"kernel_shape = [1,1]", "kernel_shape = [2,2], dilations = [2,1], pads = [1,0,0,1]",
                               "kernel_shape = [1,3], strides = [2,3], ceil_mode = 1"}) {
      CheckOnednn(absl::Substitute("g (float[2,19,11,13] c) => (float[] y) { $0 y = MaxPool <$1> (h) }", holes, window),
                  {"[pool]"});
    }
  }
}

TEST_CASE("the activation of one of oneDNN's convolutions keeps NaN", "[kernels]") {
  for (const char* activation : {"Relu(c)", "Clip(c, low, high)", "LeakyRelu(c)", "Sigmoid(c)", "Tanh(c)",
                                 "HardSigmoid(c)", "HardSwish(c)", "Gelu(c)"}) {
    // The shift leaves some windows free of NaN.
    CheckOnednn(absl::StrCat(R"(g (float[1,2,3,5,37] x, float[2,1,1,1,3] const_w) => (float[] y)
        <float low = {-0.25}, float high = {0.5}, float shift = {0.9}> {
      s = Add(x, shift) r = Sqrt(s) c = Conv <group = 2> (r, const_w) y = )",
                             activation, "}"),
                {"onednn:"});
  }
}

TEST_CASE("every function of one float is an epilogue, as generated code or interpreted", "[kernels]") {
  for (const char* op : {"Abs", "Atan", "Celu", "Elu", "Erf", "Exp", "Gelu", "HardSwish", "Log", "Mish", "Relu", "Selu",
                         "Sin", "Softplus", "Softsign", "Swish"}) {
    // Rows of several vectors and a part of one.
    const PlanSummary plan = CheckOnednn(
        absl::StrCat("g (float[13,5] x, float[5,91] const_w) => (float[] y) { m = MatMul(x, const_w) y = ", op,
                     "(m) }"),
        {.tolerance = 1e-3});
    INFO(op);
    CHECK(plan.steps.size() == 1);
  }
}

TEST_CASE("a Clip that is decomposed still makes infinities finite", "[kernels]") {
  const Model model = Parse("g (double[2] x) => (double[2] y) { y = Clip(x) }");
  const Executable executable = ValueOf(Executable::Compile(model, OnednnBackend()));
  constexpr double kLargest = std::numeric_limits<double>::max();
  const std::vector<Datum> outputs = ValueOf(executable.Run({Tensor::Of<double>({2}, {HUGE_VAL, -HUGE_VAL})}));
  CHECK(std::get<Tensor>(outputs[0]).ToDoubles() == std::vector<double>{kLargest, -kLargest});
}

TEST_CASE("reductions and normalizations", "[kernels]") {
  for (const char* axes : {"{0,2}", "{2,3}", "{1,3}", "{0,1}"}) {
    for (const char* op : {"ReduceSum <keepdims = 0>", "ReduceMean", "ReduceMax <keepdims = 0>", "ReduceMin"}) {
      CheckOnednn(AfterConv(absl::StrCat("y = ", op, " (c, a)"), "", absl::StrCat(", int64[2] a = ", axes)),
                  {"reduce-", false, 1e-3});
    }
  }
  CheckOnEachTarget(AfterConv("y = GlobalAveragePool(c)"), {"reduce-columns"});
  CheckOnEachTarget(
      "g (float[3,5003] x) => (float[] y) <int64[1] a = {1}> { s = Sqrt(x) t = Concat <axis = 0> (s, x) y = "
      "ReduceMax(t, a) }",
      {"reduce-rows"});
  CheckOnednn("g (float[3,9,4] x) => (int64[] y) { r = Round(x) y = ArgMin <axis = 1, select_last_index = 1> (r) }",
              {"search"});
  CheckOnEachTarget(AfterConv("y = Softmax <axis = 1> (c)"), {"softmax"});
  CheckOnEachTarget(AfterConv("y = LogSoftmax <axis = 2> (c)"), {"softmax"});
  CheckOnEachTarget(AfterConv("y = LayerNormalization <axis = 2> (c, s, b)", ", float[11,13] s, float[11,13] b"),
                    {"normalize"});
  CheckOnEachTarget("g (float[70,515] x, float[515] s) => (float[] y) { y = RMSNormalization(x, s) }", {"normalize"});
}

}  // namespace
}  // namespace graphopt::testing
