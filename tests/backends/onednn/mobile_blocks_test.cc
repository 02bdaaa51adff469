// The steps that stand for whole blocks of mobile networks, against the interpreter.
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "tests/backends/harness.h"
#include "tests/fuzz/dice.h"

namespace graphopt::testing {
namespace {

constexpr double kTolerance = 1e-3;

// The body may read e, which is x expanded to `wide` channels, and d, which is e after a depthwise convolution.
std::string Block(const Sizes& image, int wide, const std::string& kernel, const std::string& attributes,
                  const std::string& body, const std::string& outputs = "float[] y") {
  return absl::Substitute(R"(g (float[$0] x, float[$2,$1,1,1] const_e, float[$2] const_eb, float[$2,1,$3] const_d,
      float[$2] const_db, float[$1,$2,1,1] const_p, float[$1] const_pb) => ($6) <int64[2] pixels = {-1,-2}> {
    c = Conv(x, const_e, const_eb) e = Tanh(c)
    s = Conv <group = $2, $4> (e, const_d, const_db) d = HardSigmoid(s) $5 })",
                          absl::StrJoin(image, ","), image[1], wide, kernel, attributes, body, outputs);
}

TEST_CASE("depthwise convolutions of every geometry", "[mobile]") {
  const auto conv = [](const std::string& size, const std::string& kernel, const std::string& attributes) {
    return absl::Substitute(
        "g (float[2,21,$0] x, float[21,1,$1] const_w) => (float[] y) { y = Conv <group = 21, $2> (x, const_w) }", size,
        kernel, attributes);
  };
  // Rows of 13 and 27 need tiles that overlap, and the shortest have padding at both ends of one tile.
  for (const auto& [size, kernel, attributes] :
       std::vector<std::array<std::string, 3>>{{"5,13", "3,3", "pads = [1,1,1,1]"},
                                               {"1,1", "3,3", "pads = [1,1,1,1]"},
                                               {"9,27", "3,3", "strides = [2,2], pads = [0,0,1,1]"},
                                               {"4,8", "5,5", "pads = [2,2,2,2]"},
                                               {"11,19", "2,5", "strides = [3,2], pads = [4,2,3,1]"},
                                               {"3,2", "7,7", "pads = [3,3,3,3]"},
                                               {"8,30", "1,7", "strides = [1,2]"},
                                               {"9,17", "5,5", "dilations = [2,2], pads = [4,4,4,3]"},
                                               {"7,2", "3,3", "dilations = [2,3], pads = [1,3,2,3]"}}) {
    CheckOnEachTarget(conv(size, kernel, attributes), {"[depthwise]"});
  }
  CheckOnednn(conv("5,9", "3,4", "pads = [1,1,1,1]"), {"onednn:"});
  CheckOnednn(conv("5,9", "3,3", "pads = [1,2,1,1]"), {"onednn:"});
  CheckOnednn(conv("9,9", "3,3", "strides = [2,2], dilations = [2,2]"), {"onednn:"});
  CheckOnednn(conv("5,9", "3,3", "pads = [1,1,1,1]"), {.implementation = "onednn:", .skip = {"depthwise-conv"}});
}

TEST_CASE("expansion, depthwise convolution and projection are one step", "[mobile]") {
  const KernelCheck check{.implementation = "[expand+depthwise+project]", .tolerance = kTolerance};
  const std::string project = "p = Conv(d, const_p, const_pb) ";
  // The first has one band for each thread, and the next two have several, with a ring for each panel.
  CheckOnEachTarget(Block({1, 9, 23, 13}, 75, "3,3", "pads = [1,1,1,1]", project + "y = Add(p, x)"), check);
  CheckOnednn(Block({1, 5, 61, 37}, 130, "3,3", "pads = [1,1,1,1]", project + "y = Relu(p)"), check);
  CheckOnednn(Block({2, 5, 81, 77}, 83, "5,5", "strides = [2,2], pads = [2,1,2,2]", project + "y = Neg(p)"), check);
  CheckOnednn(Block({2, 70, 21, 9}, 19, "3,3", "dilations = [2,2], pads = [2,2,2,2]",
                    project + "r = Abs(x) a = Add(p, r) y = Sigmoid(a)"),
              check);
  CheckOnednn(Block({6, 6, 13, 5}, 17, "2,3", "strides = [4,1], pads = [3,0,3,0]", project + "y = Neg(p)"), check);

  const std::string plain =
      Block({1, 9, 23, 13}, 75, "3,3", "pads = [1,1,1,1]",
            project + "m = MaxPool <kernel_shape = [2,2], pads = [0,0,1,1]> (x) y = Concat <axis = 1> (m, p)");
  CheckOnednn(plain, {.implementation = "partly in place", .tolerance = kTolerance});
  CheckOnednn(plain, {.implementation = "[depthwise+project]", .tolerance = kTolerance, .skip = {"fuse-expansion"}});
  CheckOnednn(plain, {.implementation = "[expand+depthwise]", .tolerance = kTolerance, .skip = {"fuse-projection"}});
}

TEST_CASE("blocks of random geometry", "[mobile]") {
  fuzz::Dice dice(6);
  for (int round = 0; round < 40; ++round) {
    const Sizes kernel = {dice.Between(1, 7), 2 * dice.Between(1, 3) + 1};
    const Sizes dilations = {dice.Between(1, 2), dice.Between(1, 3)};
    const Sizes strides = {dice.Between(1, 3), dilations[1] == 1 ? dice.Between(1, 2) : 1};
    const int64_t tall = (kernel[0] - 1) * dilations[0], wide = (kernel[1] - 1) * dilations[1];
    const Sizes pads = {dice.Between(0, tall), dice.Between(0, wide / 2), dice.Between(0, tall),
                        dice.Between(0, wide / 2)};
    const Sizes image = {dice.Between(1, 2), dice.Between(5, 9),
                         std::max<int64_t>(tall - pads[0] - pads[2], 0) + dice.Between(1, 25),
                         wide - pads[1] - pads[3] + dice.Between(1, 20)};
    const std::string attributes =
        absl::Substitute("strides = [$0], dilations = [$1], pads = [$2]", absl::StrJoin(strides, ","),
                         absl::StrJoin(dilations, ","), absl::StrJoin(pads, ","));
    const std::string body = round % 2 == 0 ? "y = Conv(d, const_p)" : "m = GlobalAveragePool(d) y = Mul(d, m)";
    CheckOnednn(Block(image, static_cast<int>(dice.Between(5, 140)), absl::StrJoin(kernel, ","), attributes, body),
                {.implementation = "[expand+depthwise", .tolerance = kTolerance});
  }
}

TEST_CASE("a block keeps what others read, and threads share the panels of a small one", "[mobile]") {
  const std::string project = "y = Conv(d, const_p)";
  CheckOnednn(Block({1, 9, 23, 13}, 20, "3,3", "pads = [1,1,1,1]", project, "float[] y, float[] e"),
              {.implementation = "[depthwise+project]", .tolerance = kTolerance});
  CheckOnednn(Block({1, 9, 23, 13}, 20, "3,3", "pads = [1,1,1,1]", project, "float[] y, float[] d"),
              {.implementation = "[expand+depthwise]", .tolerance = kTolerance});
  const PlanSummary plan =
      CheckOnednn(Block({1, 40, 7, 7}, 203, "5,5", "pads = [2,2,2,2]", project), {.tolerance = kTolerance});
  CHECK(CountSteps(plan, "DepthwiseBlock") == 1);
  CHECK(CountSteps(plan, "FusedConv") == 1);
}

TEST_CASE("a depthwise convolution gives the means of its channels", "[mobile]") {
  const KernelCheck check{.implementation = "[expand+depthwise+means]", .tolerance = kTolerance};
  const std::string both = "float[] y, float[] d";
  for (const std::string& graph :
       {Block({1, 30, 7, 9}, 150, "3,3", "pads = [1,1,1,1]", "y = GlobalAveragePool(d)", both),
        Block({2, 5, 31, 18}, 37, "5,5", "strides = [2,2]", "y = ReduceMean <keepdims = 0> (d, pixels)")}) {
    CheckOnEachTarget(graph, check);
    const PlanSummary plan = CheckOnednn(graph, check);
    CHECK(CountSteps(plan, "GlobalAveragePool") + CountSteps(plan, "ReduceMean") == 0);
  }
  CheckOnednn(Block({1, 5, 7, 9}, 20, "3,3", "pads = [1,1,1,1]", "y = ReduceMean(d)", both),
              {.implementation = "[expand+depthwise]", .tolerance = kTolerance});
}

TEST_CASE("a 1x1 convolution applies the scales of squeeze-and-excite", "[mobile]") {
  const auto scaled = [](const std::string& image, const std::string& scales, const std::string& weights,
                         const std::string& tail) {
    return absl::Substitute(
        "g (float[$0] x, float[$1] s, float[$2,1,1] const_w) => (float[] y) { m = Mul(s, x) c = Conv(m, const_w) $3 }",
        image, scales, weights, tail);
  };
  const KernelCheck check{.implementation = "ScaledConv", .tolerance = kTolerance};
  CheckOnEachTarget(scaled("2,37,19,13", "2,37,1,1", "37,37", "y = Add(c, x)"), check);
  CheckOnEachTarget(scaled("1,21,23,19", "1,21,1,1", "67,21", "y = Relu(c)"), check);
  CheckOnednn(scaled("2,9,11,7", "2,9,1,1", "17,9", "y = Concat <axis = 1> (c, x)"), {"partly in place"});
  CHECK(CountSteps(CheckOnednn(scaled("2,9,5,3", "2,9,1,1", "17,9", "y = Neg(c)")), "ScaledConv") == 0);
  CHECK(CountSteps(CheckOnednn(scaled("2,9,11,7", "2,1,11,7", "7,9", "y = Neg(c)")), "ScaledConv") == 0);
}

TEST_CASE("a channel shuffle is one copy", "[mobile]") {
  const auto shuffle = [](int batch, const std::string& grouped, const std::string& parts) {
    return absl::Substitute(R"(g (float[$0,29,23,21] a, float[$0,29,23,21] b) => (float[] y, float[] z)
        <int64[5] grouped = {$0,$1,23,21}, int64[4] whole = {$0,58,23,21}, int64[2] parts = {$2}> {
      j = Concat <axis = 1> (a, b) r = Reshape(j, grouped) t = Transpose <perm = [0,2,1,3,4]> (r)
      s = Reshape(t, whole) y, z = Split <axis = 1> (s, parts) })",
                            batch, grouped, parts);
  };
  CheckOnEachTarget(shuffle(2, "2,29", "6,52"), {"[shuffle]"});
  CHECK(CountSteps(CheckOnednn(shuffle(1, "2,29", "28,30"), {"[shuffle]"}), "Split") == 0);
  CHECK(CountSteps(CheckOnednn(shuffle(1, "2,29", "29,29"), {"[shuffle]"}), "Split") == 1);
  CHECK(CountSteps(CheckOnednn(shuffle(2, "29,2", "28,30")), "ChannelShuffle") == 0);
}

TEST_CASE("a residual reaches its product through a view", "[mobile]") {
  for (const char* graph : {
           "g (float[2,5,7,9] x, float[9,19] const_w, float[2,19,5,7] r) => (float[] y) { m = MatMul(x, const_w) t = "
           "Transpose <perm = [0,3,1,2]> (m) y = Add(r, t) }",
           "g (float[2,9,5,7] x, float[19,9,1,1] const_w, float[2,19,35] r) => (float[] y) <int64[3] s = {2,19,35}> { "
           "m = Conv(x, const_w) t = Reshape(m, s) y = Add(t, r) }",
       }) {
    CHECK(CountSteps(CheckOnednn(graph), "Add") == 0);
    CHECK(CountSteps(CheckOnednn(graph, {.skip = {"fuse-viewed-residual"}}), "Add") == 1);
  }
}

}  // namespace
}  // namespace graphopt::testing
