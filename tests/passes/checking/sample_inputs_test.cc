#include "passes/checking/inputs/sample_inputs.h"

#include <algorithm>
#include <set>

#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

std::set<int64_t> Distinct(const Datum& datum) {
  const std::vector<int64_t> values = std::get<Tensor>(datum).ToInts();
  return {values.begin(), values.end()};
}

TEST_CASE("made-up integers suit what the model does with them") {
  const Model model = Parse(R"(
    g (int32[256] ids, int64[256] shifted, int64[256] divisor, int64[256] other, float[2,5] wide, float[4] narrow)
        => (float[] a, float[] b, float[] c, int64[] q) <int64[1] zero = {0}, int64 two = {2}> {
      long = Cast<to = 7>(ids)  rows = Unsqueeze(long, zero)
      a = Gather<axis = 1>(wide, rows)  b = Gather(narrow, ids)
      sum = Add(shifted, two)  c = Gather(narrow, sum)
      q = Div(other, divisor) })");
  const std::vector<Datum> inputs = ValueOf(SampleInputs(model, {.largest_integer = 2}));
  CHECK(Distinct(inputs[0]) == std::set<int64_t>{0, 1, 2, 3});
  CHECK(Distinct(inputs[1]) == std::set<int64_t>{0, 1});
  CHECK(Distinct(inputs[2]) == std::set<int64_t>{1, 2});
  CHECK(Distinct(inputs[3]) == std::set<int64_t>{0, 1, 2});
}

TEST_CASE("a made-up count is not 0") {
  const Model model = Parse("g (int64 n) => (int64 y) { y = Neg(n) }");
  for (uint64_t seed = 0; seed < 20; ++seed)
    CHECK(Distinct(ValueOf(SampleInputs(model, {seed}))[0]) == std::set<int64_t>{1});
}

TEST_CASE("a made-up mask is ones and then padding") {
  const Model model = Parse("g (int64[16,6] attention_mask) => (int64[] y) { y = Neg(attention_mask) }");
  const Datum mask = ValueOf(SampleInputs(model))[0];
  CHECK(Distinct(mask) == std::set<int64_t>{0, 1});
  const auto values = std::get<Tensor>(mask).values<int64_t>();
  for (size_t row = 0; row < values.size(); row += 6) {
    CHECK(values[row] == 1);
    CHECK(std::ranges::is_sorted(values.subspan(row, 6), std::greater()));
  }
}

TEST_CASE("made-up sizes agree for one symbol, and differ between symbols") {
  const Model model = Parse("g (float[n,h,w] a, float[n,w,?] b) => (float[] y) { y = MatMul(a, b) }");
  const auto sizes = [&](const SampleOptions& options) {
    const std::vector<Datum> inputs = ValueOf(SampleInputs(model, options));
    return TypeOf(inputs[0]).ToString() + TypeOf(inputs[1]).ToString();
  };
  CHECK(sizes({.batch_size = 2, .other_size = 4, .size_step = 1}) == "float[2,4,5]float[2,5,6]");
  CHECK(sizes({.other_size = 4, .sizes = {{"b", {3, 9, 1}}}}) == "float[3,4,9]float[3,9,1]");
  CheckFails(SampleInputs(model, {.other_size = 1'000'000}).status(), "too large");
}

TEST_CASE("a made-up size follows a name that is a formula") {
  const Model model = Parse(R"(g (float["a + b", "2*b - a", "b//2 + 1", "a-z"] x, float[1,a,b] v) => (x) {})");
  const std::vector<Datum> inputs = ValueOf(SampleInputs(model, {.other_size = 3, .sizes = {{"v", {1, 5, 9}}}}));
  CHECK(TypeOf(inputs[0]).ToString() == "float[14,13,5,3]");
}

}  // namespace
}  // namespace graphopt::testing
