// What is read in place by the panel kernel and by attention, against the interpreter.
#include <random>

#include "absl/strings/substitute.h"
#include "graphopt/backends/onednn.h"
#include "graphopt/ir/builder.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/linear.h"
#include "passes/checking/compare.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/backends/harness.h"
#include "tests/testing/seeded_constants.h"

namespace graphopt::testing {
namespace {

TEST_CASE("convolutions of signals, and their transposes", "[products]") {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto draw = [&](int least, int most) { return std::uniform_int_distribution(least, most)(random); };
  for (int trial = 0; trial < 60; ++trial) {
    const bool is_transposed = trial % 3 == 1, is_depthwise = trial % 3 == 2;
    const int inputs = draw(2, 40), outputs = is_depthwise ? inputs : draw(1, 70), size = draw(2, 7);
    const int stride = draw(1, is_transposed ? size : 3), dilation = is_transposed ? 1 : draw(1, 5);
    // Some signals are shorter than a window, and some pads longer.
    const int before = draw(0, is_transposed ? size / 2 : size * dilation), after = is_transposed ? 0 : draw(0, 4);
    const int length = std::max(trial % 4 == 0 ? draw(400, 900) : draw(1, 20),
                                is_transposed ? 1 : (size - 1) * dilation + 1 - before - after);
    const std::string weights =
        is_transposed ? absl::StrCat(inputs, ",", outputs) : absl::StrCat(outputs, ",", is_depthwise ? 1 : inputs);
    const std::string attributes =
        absl::Substitute("strides = [$0], dilations = [$1], pads = [$2,$3], $4", stride, dilation, before, after,
                         is_transposed ? absl::StrCat("output_padding = [", draw(0, stride - 1), "]")
                                       : absl::StrCat("group = ", is_depthwise ? inputs : 1));
    const std::string graph = absl::Substitute(
        R"(g (float[$0,$1,$2] x, float[$3,$4] const_w, float[$5] const_b) => (float[] y) {
             c = $6 <$7> (x, const_w)  d = $6 <$7> (x, const_w, const_b)  s = Add(c, d)  y = $8(s) })",
        draw(1, 3), inputs, length, weights, size, outputs, is_transposed ? "ConvTranspose" : "Conv", attributes,
        trial % 2 == 0 ? "Relu" : "Softsign");
    CheckOnEachTarget(graph, {.implementation = "[signal]", .tolerance = 1e-3});
  }
}

TEST_CASE("attention of few queries over a long cache", "[products]") {
  for (const auto& [queries, heads, keys, size] :
       {std::tuple(1, 9, 1, 64), {1, 9, 701, 64}, {1, 36, 130, 24}, {2, 6, 64, 131}, {8, 3, 67, 80}}) {
    for (const std::string mask : {"float", "bool"}) {
      const std::string graph = absl::Substitute(
          R"(g (float[2,$1,$0,$3] q, float[2,3,$2,$3] k, float[2,3,$2,70] v, $4[2,1,$0,$2] m) => (y) {
               y = Attention <is_causal = $5> (q, k, v, m) })",
          queries, heads, keys, size, mask, int{queries > 1});
      CheckOnEachTarget(graph, {.implementation = "[attention of few queries]"});
      CheckOnednn(graph, {.implementation = "[attention of few queries]", .has_special_inputs = keys < 100});
    }
  }
}

// Weights that have been through `type`, but for their second half if that `is_spoilt`.
std::string ProductOfRounded(int rows, int type, bool is_spoilt = false) {
  return absl::Substitute(R"(g (float[$0,601] x, float[601,171] const_w) => (float[] y) {
      n = Cast <to = $1> (const_w)  r = Cast <to = 1> (n)
      a, b = Split <axis = 1, num_outputs = 2> (r)  c, d = Split <axis = 1, num_outputs = 2> (const_w)
      v = Concat <axis = 1> (a, $2)  y = MatMul(x, v) })",
                          rows, type, is_spoilt ? "d" : "b");
}

TEST_CASE("weights that a narrower type holds exactly are packed in it", "[products]") {
  for (const int rows : {1, 5, 24, 61}) {
    CheckOnEachTarget(ProductOfRounded(rows, 16), {.implementation = "[panels of bfloat16]", .tolerance = 1e-3});
    CheckOnEachTarget(ProductOfRounded(rows, 10), {.implementation = "[panels of float16]", .tolerance = 1e-3});
    CheckOnEachTarget(ProductOfRounded(rows, 16, true), {.implementation = "[panels]", .tolerance = 1e-3});
  }
}

TEST_CASE("a scale stays out of narrow weights", "[products]") {
  CheckOnednn(R"(g (float[2,601] x, float[601,171] const_w, float[171] const_b) => (y) <float s = {0.11}> {
      n = Cast <to = 10> (const_w)  w = Cast <to = 1> (n)  p = MatMul(x, w)  a = Add(p, const_b)  y = Mul(a, s) })",
              {.implementation = "[panels of float16]", .tolerance = 1e-3});
}

TEST_CASE("narrow weights change no bit of a product", "[products]") {
  constexpr int64_t kDepth = 601, kColumns = 171;
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto drawn = [&](int64_t count, double scale) {
    std::vector<double> values(count);
    for (double& value : values) value = std::normal_distribution(0.0, scale)(random);
    return values;
  };
  for (const auto& [type, rows] : {std::pair(DType::kBfloat16, 1), {DType::kFloat16, 7}, {DType::kFloat16, 61}}) {
    // Many of these are subnormal in float16.
    std::vector<double> weights =
        Tensor::FromDoubles(type, {kDepth, kColumns}, drawn(kDepth * kColumns, 1e-4)).ToDoubles();
    weights[0] = HUGE_VAL;
    const std::vector<Datum> inputs = {Tensor::FromDoubles(DType::kFloat32, {rows, kDepth}, drawn(rows * kDepth, 1))};
    const auto product = [&](const std::string& kernel) {
      Model model;
      Builder b(*model.graph);
      const Tensor matrix = Tensor::FromDoubles(DType::kFloat32, {kDepth, kColumns}, weights);
      model.graph->SetOutputs({b.Add(ops::MatMul{}, model.graph->AddInput("x", TypeOf(inputs[0])), b.Constant(matrix))},
                              {"y"});
      Profile profile;
      const Datum result = ValueOf(ValueOf(Executable::Compile(model, OnednnBackend())).Run(inputs, &profile))[0];
      CHECK(profile.at(0).step->implementation == kernel);
      std::vector<double> values = std::get<Tensor>(result).ToDoubles();
      for (int64_t row = 1; row <= rows; ++row) values[row * kColumns - 1] = 0;
      return values;
    };
    const std::vector<double> narrow = product(absl::StrCat("panels of ", Name(type)));
    // The very last weight is enough to keep all of them wide.
    weights.back() = 0.1;
    CHECK(product("panels") == narrow);
  }
}

TEST_CASE("convolutions on gathered windows", "[products]") {
  const auto conv = [](const std::string& image, const std::string& weights, const std::string& attributes,
                       const std::string& tail = "y = Relu(c)") {
    return absl::Substitute("g (float[$0] x, float[$1] const_w) => (float[] y) { c = Conv <$2> (x, const_w) $3 }",
                            image, weights, attributes, tail);
  };
  const KernelCheck check{.implementation = "[patches]", .tolerance = 3e-3};
  // From the second on, windows are cut into slabs within a run.
  for (const std::string& graph : {
           conv("3,19,9,11", "131,19,1,1", "strides = [2,3]"),
           conv("1,3,30,47", "140,3,15,15", "strides = [15,15], pads = [0,0,0,14]"),
           conv("2,131,5,4", "131,131,2,3", "strides = [2,3], dilations = [2,3], pads = [5,7,2,3]"),
           conv("2,131,1,1", "131,131,2,2", "strides = [2,2], pads = [1,0,0,1]", "t = Tanh(x) y = Add(c, t)"),
       }) {
    CheckOnEachTarget(graph, check);
  }
  CheckOnednn(conv("1,331,3,2", "129,331,5,5", "pads = [2,2,2,2]"), check);
  CheckOnednn(conv("1,31,3,2", "129,31,5,5", "pads = [2,2,2,2]"), {.implementation = "onednn:", .tolerance = 3e-3});
  const std::string joined = conv("2,5,6,7", "129,5,2,2", "strides = [2,2]",
                                  "d = Conv <strides = [2,2]> (x, const_w) y = Concat <axis = 1> (c, d)");
  CheckOnednn(joined, {.implementation = "onednn:", .skip = {"patch-conv"}});
  CheckOnednn(joined, {.implementation = "[in place]", .skip = {"cse"}});
}

TEST_CASE("attention reads the parts of a Split in place", "[products]") {
  const auto splits = [](const std::string& graph, const KernelCheck& check) {
    return std::ranges::count(CheckOnednn(graph, check).steps, "Split", &StepInfo::op);
  };
  for (const char* graph : {
           "g (float[2,37,130] x, float[37,37] m) => (float[] y) <int64[4] s = {4,76,38,12}> { u, q, k, v = Split "
           "<axis = "
           "2> (x, s) y = Attention <q_num_heads = 4, kv_num_heads = 2> (q, k, v, m) }",
           "g (float[2,5,21] q, float[2,42,70] x) => (float[] y) { t = Transpose <perm = [0,2,1]> (x) v, k = Split "
           "<axis = "
           "2, num_outputs = 2> (t) y = Attention <q_num_heads = 3, kv_num_heads = 3> (q, k, v) }",
           R"(g (float[2,7,5,8] x) => (float[] y) <int64[3] s = {4,1,2}> {
             q, u, k = Split <axis = 1> (x, s) y = Attention (q, k, k) })",
           R"(g (float[2,5,48] x, float[2,5,4] c, float[2,5,4] s) => (float[] y) {
             q, k, v = Split <axis = 2, num_outputs = 3> (x)
             a = RotaryEmbedding <num_heads = 2> (q, c, s) b = RotaryEmbedding <num_heads = 2> (k, c, s)
             y = Attention <q_num_heads = 2, kv_num_heads = 2> (a, b, v) })",
       }) {
    CheckOnEachTarget(graph, {"[attention]"});
    CHECK(splits(graph, {}) == 0);
    CHECK(splits(graph, {.skip = {"attend-in-place"}}) == 1);
  }
  // A mask and an output are dense.
  CHECK(splits(R"(g (float[1,4,12] x) => (float[] y) { q, k, m = Split <axis = 2, num_outputs = 3> (x)
    y = Attention <q_num_heads = 1, kv_num_heads = 1> (q, k, k, m) })",
               {}) == 1);
  CHECK(splits(R"(g (float[1,4,8] x) => (float[] y, float[] k) { q, k = Split <axis = 2, num_outputs = 2> (x)
    y = Attention <q_num_heads = 1, kv_num_heads = 1> (q, k, k) })",
               {}) == 1);
  CHECK(splits("g (float[2,15,8] x) => (float[] y) { q, k, v = Split <axis = 1, num_outputs = 3> (x) y = Attention "
               "<q_num_heads = 2, kv_num_heads = 2> (q, k, v) }",
               {"[attention]"}) == 0);
}

TEST_CASE("a widening product has its left factor reordered rather than its result", "[products]") {
  const PlanSummary plan =
      CheckOnednn(R"(g (float[3,5,7] x, float[7,22] const_w) => (float[] y) <int64[3] s = {15,2,11}> {
    t = Transpose <perm = [1,0,2]> (x) m = MatMul(t, const_w) r = Reshape(m, s) y = Softmax(r) })");
  CHECK(plan.steps.front().op == "Reorder");
  CHECK(std::ranges::count(plan.steps, "Reorder", &StepInfo::op) == 1);
}

TEST_CASE("the interpreter takes the ops of fuse-blocks apart into what they were", "[products]") {
  struct Interpreting : PassObserver {
    absl::Status AfterPass(const Pass& pass, const Model& model, bool /*changed*/) override {
      if (pass.name != "fuse-blocks") return absl::OkStatus();
      for (const Node& node : model.graph->nodes()) ops.emplace(node.op().name());
      ABSL_ASSIGN_OR_RETURN(outputs, Interpret(*model.graph, inputs));
      return absl::OkStatus();
    }
    std::vector<Datum> inputs;
    std::vector<Datum> outputs;
    std::set<std::string> ops;
  } observer;
  const Model model = ParseWithConstants(R"(g (float[1,6,5,4] x, float[10,6,1,1] const_e, float[10] const_b,
      float[10,1,3,3] const_d, float[6,10,1,1] const_p, float[6,1,3,3] const_f, float[6,6,1,1] const_g, float[2,3,12] qkv)
      => (float[] y, float[] z, float[] a)
      <int64[5] grouped = {1,2,6,5,4}, int64[4] whole = {1,12,5,4}, int64[2] parts = {4,8}> {
    c = Conv(x, const_e, const_b) e = Tanh(c) d = Conv <group = 10, pads = [1,1,1,1]> (e, const_d)
    p = Conv(d, const_p) sum = Add(p, x) block = Sigmoid(sum)
    f = Conv <group = 6, pads = [1,1,1,1]> (block, const_f) means = GlobalAveragePool(f) m = Mul(f, means)
    g = Conv(m, const_g) j = Concat <axis = 1> (g, x) r = Reshape(j, grouped) t = Transpose <perm = [0,2,1,3,4]> (r)
    s = Reshape(t, whole) y, z = Split <axis = 1> (s, parts)
    q, k, v = Split <axis = 2, num_outputs = 3> (qkv) a = Attention <q_num_heads = 2, kv_num_heads = 2> (q, k, v) })",
                                         kLatestOpset);
  observer.inputs = ValueOf(SampleInputs(model));
  RequireOk(Executable::Compile(model, OnednnBackend({1}), {.passes = {.observers = {&observer}}}).status());
  CHECK(observer.ops ==
        std::set<std::string>{"Attention", "ChannelShuffle", "Constant", "DepthwiseBlock", "ScaledConv", "Split"});
  const std::vector<Datum> expected = ValueOf(Interpret(*model.graph, observer.inputs));
  for (size_t i = 0; i < expected.size(); ++i)
    CHECK(Compare(observer.outputs.at(i), expected[i], {1e-5, 1e-5}).mismatch.empty());
}

}  // namespace
}  // namespace graphopt::testing
