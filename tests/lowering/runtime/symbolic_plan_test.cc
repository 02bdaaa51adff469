// One plan for many shapes.
#include "ir/types/dim_formula.h"
#include "tests/lowering/runtime/compiled.h"

namespace graphopt::testing {
namespace {

std::vector<std::string> Fallbacks(const Compiled& compiled, const std::vector<Datum>& inputs) {
  Profile profile;
  RequireOk(compiled.executable.Run(inputs, &profile).status());
  std::vector<std::string> steps;
  for (const StepTime& time : profile) {
    if (time.step->implementation == "interpreter") steps.push_back(time.step->node);
  }
  return steps;
}

TEST_CASE("a formula gives what the dim does with its symbols replaced", "[symbolic]") {
  const Dim a = Dim::Symbol("a"), b = Dim::Symbol("b");
  DimScope scope;
  CHECK(scope.Declare(a) == 0);
  CHECK_FALSE(scope.FormulaOf(a + b));
  CHECK(scope.Declare(b) == 1);
  CHECK_FALSE(scope.Declare(a * b));
  const auto value = [&](const Dim& dim, int64_t x, int64_t y) { return (*scope.FormulaOf(dim))({x, y}); };
  CHECK(value(a * b * 3 - a + 2, 4, 5) == 58);
  CHECK(value(Dim::FloorDiv(a - 7, b), 2, 3) == -2);
  CHECK(value(Dim::Min(a, b) + Dim::Max(a, 9), 4, 5) == 13);
  CHECK(value(Dim::Broadcast(a, b), 1, 0) == 0);
  CHECK_FALSE(value(Dim::FloorDiv(a, b), 2, 0));
  CHECK_FALSE(value(a * b, INT64_MAX, 2));
}

TEST_CASE("one plan serves every size", "[symbolic]") {
  const Compiled net(R"(g (float[n,3,h,w] x, float[8,3,3,3] const_a, float[8,1,3,3] const_b, float[8,8,1,1] const_c,
                           float[16,5] const_w) => (float[] y, int64[] shape) <int64[3] flat = {0,16,-1}> {
    a = Conv <auto_pad = "SAME_UPPER", strides = [2,2]> (x, const_a) r = Relu(a)
    b = Conv <group = 8, auto_pad = "SAME_LOWER", strides = [2,2]> (r, const_b) c = Conv(b, const_c)
    p = MaxPool <kernel_shape = [3,3], pads = [1,1,1,1]> (c) j = Concat <axis = 1> (c, p)
    f = Reshape(j, flat) t = Transpose <perm = [0,2,1]> (f) m = MatMul(t, const_w) y = Softmax(m) shape = Shape(j) })");
  for (const Sizes& sizes : {Sizes{1, 3, 9, 8}, {2, 3, 8, 9}, {1, 3, 1, 1}, {3, 3, 40, 31}, {1, 3, 9, 8}}) {
    net.CheckAgainstInterpreter({Ramp(sizes)});
    CHECK(Fallbacks(net, {Ramp(sizes)}).empty());
  }
  REQUIRE(net.plans.size() == 1);
  CHECK(net.plans[0].is_symbolic);
  RequireOk(net.executable.Prepare({Ramp({1, 3, 9, 8})}));
  CHECK_FALSE(net.plans.back().is_symbolic);
}

TEST_CASE("a plan assumes what all calls so far have had in common, and checks it", "[symbolic]") {
  const Compiled sum(R"(g (float[n,s] x, float[n,t] b, float[1,6] const_table) => (float[] y)
      <int64[1] zero = {0}, int64[1] one = {1}> {
    s = Shape <start = 1> (x) p = Slice(const_table, zero, s, one) a = Add(x, b) y = Add(a, p) })");
  const auto run = [&](const Sizes& x, const Sizes& b) {
    sum.CheckAgainstInterpreter({Ramp(x), Ramp(b)});
    return sum.plans.size();
  };
  CHECK(run({2, 3}, {2, 3}) == 1);
  CHECK(sum.plans[0].steps.back().op == "Cluster");
  CHECK(run({5, 6}, {5, 6}) == 1);
  CHECK(run({5, 6}, {1, 6}) == 2);
  CHECK(run({1, 4}, {3, 1}) == 3);
  CHECK(run({0, 4}, {1, 4}) == 4);
  CHECK(run({2, 1}, {2, 9}) == 4);
  CheckFails(sum.executable.Run({Ramp({2, 7}), Ramp({2, 7})}).status(), "broadcast");
  CHECK(run({2, 3}, {2, 3}) == 4);
}

TEST_CASE("sizes that depend on values are bound within the plan", "[symbolic]") {
  const Compiled picked(R"(g (float[n] x, float[n,8] rows, float[8,5] const_w) => (float[] y) <int64[1] first = {0}> {
    r = Relu(x) z = NonZero(r) i = Squeeze(z, first) some = Gather(rows, i) y = MatMul(some, const_w) })");
  for (const Tensor& x : {Floats({1, -1, 2, 0, 3, 0}), Floats({0, 1, 1, 1, 0, 0}), Floats({0, 0}), Floats({0, 0, 1})}) {
    picked.CheckAgainstInterpreter({x, Ramp({x.size(0), 8})});
    CHECK(Fallbacks(picked, {x, Ramp({x.size(0), 8})}).empty());
  }
  CHECK(picked.plans.size() == 1);

  const Compiled stretched(R"(g (int64[n] durations, float[1,2,3,4] x, float[4] scales) => (float[] y, float[] z)
      <int64 zero = {0}, int64 one = {1}> {
    total = ReduceSum <keepdims = 0> (durations) r = Range(zero, total, one) c = Cast <to = 1> (r) y = Sin(c)
    big = Resize(x, , scales) z = Tanh(big) })");
  for (const auto& [durations, scale] :
       {std::pair{Sizes{2, 3}, 2.0F}, {{4, 4}, 2.0F}, {{4, 4}, 3.0F}, {{70, 1, 2}, 1.0F}}) {
    const std::vector<Datum> inputs = {Tensor::Ints(durations), Ramp({1, 2, 3, 4}), Floats({1, 1, scale, 2})};
    stretched.CheckAgainstInterpreter(inputs);
    CHECK(Fallbacks(stretched, inputs).empty());
  }
  CHECK(stretched.plans.size() == 1);
}

TEST_CASE("a loop whose values grow has one plan for its body, which the profile shows", "[symbolic]") {
  const Compiled loop(R"(g (int64 n, float[s,4] x, float[4,4] const_w) => (float[] y) {
    all = Loop (n, , x) <body = b (int64 i, bool go, float[?,4] rows) => (bool on, float[?,4] more) {
      on = Identity(go) m = MatMul(rows, const_w) t = Tanh(m) more = Concat <axis = 0> (rows, t) }>
    y = Neg(all) })");
  for (const double trips : {4, 0, 2})
    loop.CheckAgainstInterpreter({Tensor::Scalar(DType::kInt64, trips), Ramp({3, 4})});
  CHECK(loop.plans.size() == 2);
  Profile profile;
  RequireOk(loop.executable.Run({Tensor::Scalar(DType::kInt64, 3), Ramp({1, 4})}, &profile).status());
  CHECK(std::ranges::count_if(profile, [](const StepTime& time) { return time.step->op == "FusedMatMul"; }) == 3);
}

TEST_CASE("a node whose kernel needs sizes gets a plan for each", "[symbolic]") {
  const Compiled cropping(R"(g (float[1,2,h,w] x, float[3,2,1,1] const_w) => (float[] y) {
    t = Tanh(x) c = Conv <auto_pad = "SAME_UPPER", strides = [4,4]> (t, const_w) y = Exp(c) })");
  for (const int64_t side : {8, 9, 8}) {
    cropping.CheckAgainstInterpreter({Ramp({1, 2, side, 7})});
    CHECK(Fallbacks(cropping, {Ramp({1, 2, side, 7})}).empty());
  }
  CHECK(cropping.CountSteps("FusedConv") == 2);
}

TEST_CASE("nodes that are nearly alike keep their own kernels", "[symbolic]") {
  const Compiled alike(
      R"(g (float[n,6] x, float[n,6] y) => (float[] a, float[] b, float[] c, float[] d, float[] e, float[] f, float[] g, float[] h)
      <float two = {2}, float three = {3}, int64[4] left = {0,1,0,0}, int64[4] right = {0,0,0,1}> {
    a = Pow(x, two) b = Pow(y, three) c = Sub(x, x) d = Sub(x, y) e = Pad(x, left) f = Pad(y, right)
    p = Mul(x, three) g = Tanh(p) q = Mul(y, two) h = Tanh(q) })");
  for (const int64_t rows : {3, 0, 50, 3}) alike.CheckAgainstInterpreter({Ramp({rows, 6}), Ramp({rows, 6}, 2)});
}

TEST_CASE("sizes at which a node fails name it, and spoil no later run", "[symbolic]") {
  const Compiled pairs(R"(g (float[n] x) => (float[] y) <int64[2] s = {-1, 2}> {
    t = Tanh(x) [culprit] y = Reshape(t, s) })");
  pairs.CheckAgainstInterpreter({Ramp({4})});
  CheckFails(pairs.executable.Run({Ramp({5})}).status(), "culprit");
  pairs.CheckAgainstInterpreter({Ramp({4})});
}

TEST_CASE("a symbolic plan keeps to the limits and to the ban on fallbacks", "[symbolic]") {
  const Model model = Parse("g (float[n,1] x) => (float[] y) { t = Transpose(x) m = Mul(x, t) y = ReduceMax(m) }");
  const Executable limited = ValueOf(Executable::Compile(model, OnednnBackend(), {.limits = {.max_memory = 1 << 20}}));
  RequireOk(limited.Run({Ramp({100, 1})}).status());
  CheckFails(limited.Run({Ramp({1000, 1})}).status(), "--max-memory");
  const Executable strict = ValueOf(Executable::Compile(
      Parse("g (float[n,3,3] x) => (float[] y) { [culprit] y = Det(x) }"), OnednnBackend(), {.allow_fallback = false}));
  CheckFails(strict.Run({Ramp({2, 3, 3})}).status(), "culprit");
}

}  // namespace
}  // namespace graphopt::testing
