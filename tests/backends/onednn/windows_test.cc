// Convolutions on bands of an image, in small groups, and by Winograd's algorithm along one axis.
#include "absl/strings/substitute.h"
#include "tests/backends/harness.h"
#include "tests/fuzz/dice.h"

namespace graphopt::testing {
namespace {

// Two convolutions, of which one has a bias and the other a residual and an activation.
std::string TwoConvs(const std::string& image, int64_t outputs, const std::string& filter,
                     const std::string& attributes, int trial) {
  return absl::Substitute(R"(g (float[$0] x, float[$1,$2] const_w, float[$1] const_b) => (float[] y) {
      c = Conv <$3> (x, const_w)  d = Conv <$3> (x, const_w, const_b)  s = Add(c, d)  y = $4(s) })",
                          image, outputs, filter, attributes, trial % 2 == 0 ? "Relu" : "Softsign");
}

TEST_CASE("convolutions on bands, with few channels or in groups", "[windows]") {
  fuzz::Dice dice(0);
  for (int trial = 0; trial < 36; ++trial) {
    const int64_t groups = trial % 3 == 0 ? 1 : dice.Between(2, 3),
                  inputs = groups == 1 ? dice.Between(1, 4) : dice.Between(2, 11);
    const int64_t outputs = inputs + dice.Between(4, 70), high = dice.Between(1, 5), wide = dice.Between(2, 5),
                  dilation = dice.Between(1, 2);
    // Some pads are longer than a window, and some images have several bands.
    const int64_t top = dice.Between(0, 6), left = dice.Between(0, 6),
                  width = trial % 9 == 0 ? 700 : dice.Between(wide, 20);
    const std::string graph =
        TwoConvs(absl::StrCat(dice.Between(1, 2), ",", groups * inputs, ",", (high - 1) * dilation + dice.Between(1, 9),
                              ",", width),
                 groups * outputs, absl::StrCat(inputs, ",", high, ",", wide),
                 absl::Substitute("group = $0, strides = [$1,$2], dilations = [$3,1], pads = [$4,$5,$6,$7]", groups,
                                  dice.Between(1, 3), dice.Between(1, 3), dilation, top, left, dice.Between(0, 2),
                                  dice.Between(0, 2)),
                 trial);
    CheckOnEachTarget(graph, {.implementation = "[bands]", .tolerance = 1e-3, .skip = {"winograd"}});
  }
}

TEST_CASE("a first convolution reads its image as it comes", "[windows]") {
  const PlanSummary plan = CheckOnednn(R"(g (float[2,3,17,40] x, float[24,3,3,3] const_w) => (float[] y) {
      c = Conv <strides = [2,2], pads = [1,1,1,1]> (x, const_w)  y = GlobalMaxPool(c) })");
  CHECK(plan.steps.front().implementation == "bands");
  CheckOnednn(R"(g (float[2,17,40,3] x, float[24,3,3,3] const_w) => (float[] y) {
      t = Transpose <perm = [0,3,1,2]> (x)  y = Conv <strides = [2,2], pads = [1,1,1,1]> (t, const_w) })",
              {.implementation = "[bands]", .has_special_inputs = true});
}

TEST_CASE("small groups share a vector, and keep NaN to themselves", "[windows]") {
  fuzz::Dice dice(0);
  for (int trial = 0; trial < 16; ++trial) {
    const int64_t size = dice.OneOf({2, 4, 8, 16}), groups = dice.Between(2, 96 / size), stride = dice.Between(1, 2);
    const int64_t dilation = stride == 1 ? dice.Between(1, 2) : 1;
    const std::string graph = absl::Substitute(
        R"(g (float[$0,$1,$2,$3] x, float[$1,$1,1,1] const_e, float[$1,$4,$5,3] const_w, float[$1] const_b,
              float[20,$1,1,1] const_p) => (float[] y, float[] z) {
          y = Conv <$6> (x, const_w, const_b)
          e = Conv(x, const_e)  t = Tanh(e)  c = Conv <$6> (t, const_w)  r = Relu(c)  z = Conv(r, const_p) })",
        dice.Between(1, 2), size * groups, dice.Between(5, 14), dice.Between(5, 20), size, dice.Between(1, 3),
        absl::Substitute("group = $0, strides = [$1,$1], dilations = [$2,$2], pads = [$3,$4,1,0]", groups, stride,
                         dilation, dice.Between(0, 1), dice.Between(0, dilation)));
    // The narrowest vectors have four lanes.
    CheckOnEachTarget(graph, {.implementation = size <= 4 ? "depthwise" : "", .tolerance = 1e-3});
  }
  CheckOnEachTarget(R"(g (float[1,40,6,9] x, float[40,4,3,3] const_w) => (float[] y) {
      y = Conv <group = 10, pads = [1,1,1,1]> (x, const_w) })",
                    {.implementation = "depthwise", .has_special_inputs = true});
}

TEST_CASE("long convolutions along one axis, by Winograd's algorithm", "[windows]") {
  fuzz::Dice dice(0);
  for (int trial = 0; trial < 12; ++trial) {
    const int64_t inputs = dice.Between(48, 57), size = 3 + trial % 9,
                  dilation = trial % 3 == 0 ? 1 : dice.Between(2, 9);
    const std::string graph = TwoConvs(
        absl::StrCat(dice.Between(1, 2), ",", inputs, ",", (size - 1) * dilation + dice.Between(150, 400)),
        dice.Between(48, 70), absl::StrCat(inputs, ",", size),
        absl::Substitute("dilations = [$0], pads = [$1,$2]", dilation, dice.Between(0, 40), dice.Between(0, 40)),
        trial);
    CheckOnEachTarget(graph, {.implementation = "winograd", .tolerance = 1e-3});
  }
}

TEST_CASE("along one axis, a huge sample or NaN reaches only the windows that hold it", "[windows]") {
  for (const int64_t size : {3, 4, 5}) {
    for (const std::string value : {"1e30", "inf", "nan"}) {
      // The marks fall on every place of a patch.
      const std::string graph = absl::Substitute(
          R"(g (float[1,48,300] x, float[48,48,$0] positive_w) => (float[] y)
              <int64 zero = {0}, int64 one = {1}, int64 count = {300}, int64 period = {37}, float mark = {$1}> {
            places = Range(zero, count, one)  rest = Mod(places, period)  marks = Equal(rest, zero)
            marked = Where(marks, mark, x)  y = Conv <dilations = [2], pads = [3,3]> (marked, positive_w) })",
          size, value);
      CheckOnednn(graph, {.implementation = "winograd", .tolerance = 1e-3});
    }
  }
}

TEST_CASE("a narrow convolution of a signal", "[windows]") {
  for (const int stride : {1, 3}) {
    CheckOnEachTarget(TwoConvs("2,19,3001", 1, "19,7", absl::StrCat("pads = [9,3], strides = [", stride, "]"), stride),
                      {.implementation = "narrow-conv", .tolerance = 1e-3});
  }
}

}  // namespace
}  // namespace graphopt::testing
