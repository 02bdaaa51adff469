// An executable as its user sees it: plans, segments, buffers and errors.
#include <algorithm>

#include "graphopt/backends/onednn.h"
#include "graphopt/backends/reference.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/lowering/executable.h"
#include "graphopt/passes/surgery.h"
#include "lowering/interpreter_kernel.h"
#include "passes/checking/compare.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/lowering/runtime/compiled.h"
#include "tests/testing/seeded_constants.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

constexpr char kDense[] =
    "g (float[n,24] x, float[24,40] const_w) => (float[] y) { m = MatMul(x, const_w) y = Tanh(m) }";

TEST_CASE("connected elementwise nodes are one step", "[runtime]") {
  const Compiled chain(
      "g (float[9,7] x, float[7] b) => (float[] y, float[] t) { a = Add(x, b) t = Tanh(a) y = Mul(t, a) }");
  CHECK(chain.plans.at(0).steps.size() == 1);
  chain.CheckAgainstInterpreter(chain.Sample(1));
  // One cluster of all three would both feed the Softmax and wait for it.
  const Compiled around("g (float[9,7] x) => (float[] y) { t = Tanh(x) s = Softmax(t) m = Mul(s, t) y = Exp(m) }");
  CHECK(around.plans.at(0).steps.size() == 3);
  around.CheckAgainstInterpreter(around.Sample(1));
}

TEST_CASE("the plan that was used longest ago goes first", "[runtime]") {
  const Compiled dense(kDense, 2, ReferenceBackend());
  CHECK(dense.plans.empty());
  for (const auto& [batch, plans] : {std::pair(1, 1), {2, 2}, {1, 2}, {3, 3}, {1, 3}, {2, 4}, {0, 5}}) {
    dense.CheckAgainstInterpreter(dense.Sample(batch));
    CHECK(std::ssize(dense.plans) == plans);
  }
}

TEST_CASE("packed weights are shared for as long as a plan holds them", "[runtime]") {
  WeightCache cache;
  const Tensor weight = Floats({1, 2});
  int made = 0;
  const auto get = [&](const std::string& form) {
    return cache.Get(weight, form, [&] { return ++made, Floats({2, 1}); });
  };
  Tensor first = get("reversed");
  CHECK(get("reversed").data() == first.data());
  CHECK(made == 1);
  CHECK(get("other").data() != first.data());
  first = {};
  get("reversed");
  CHECK(made == 3);
}

// Notes what identifies the weights of each product that it compiles.
class WatchingBackend final : public Backend {
 public:
  std::string name() const override { return "watching"; }
  absl::Status Supports(const Node& /*node*/) const override { return absl::OkStatus(); }
  absl::StatusOr<Kernel> Compile(const Node& node, WeightCache& weights) const override {
    if (node.op().name() == "MatMul")
      packed.push_back(weights.Get(*node.operand(1)->constant(), "packed", [] { return Floats({0}); }));
    return InterpreterKernel(node);
  }

  mutable std::vector<Tensor> packed;
};

TEST_CASE("plans for different shapes find the same weights", "[runtime]") {
  const auto backend = std::make_shared<WatchingBackend>();
  const Executable executable = ValueOf(Executable::Compile(ParseWithConstants(kDense), backend));
  for (const int64_t batch : {1, 5}) RequireOk(executable.Prepare({Tensor(DType::kFloat32, {batch, 24})}));
  REQUIRE(backend->packed.size() == 2);
  CHECK(backend->packed[0].data() == backend->packed[1].data());
}

TEST_CASE("a shape that depends on values splits the run, for a backend of static shapes", "[segments]") {
  const Compiled picked(R"(g (float[6] x, float[6,8] const_rows, float[8,5] const_w) => (float[] y, float[] r)
      <int64[1] first = {0}> {
    r = Relu(x) n = NonZero(r) i = Squeeze(n, first) rows = Gather(const_rows, i) y = MatMul(rows, const_w) })",
                        64, ReferenceBackend());
  for (const Tensor& x : {Floats({1, -1, 2, 0, 3, 0}), Floats({0, 1, 1, 1, 0, 0}), Floats({0, 0, 0, 0, 0, 1}),
                          Floats({0, 0, 0, 0, 0, -1})}) {
    picked.CheckAgainstInterpreter({x});
  }
  // For three rows and for one.
  CHECK(picked.CountSteps("MatMul") == 2);
}

TEST_CASE("the heavy ops in bodies run on the backend", "[segments]") {
  const Compiled branch(R"(g (bool c, float[1,3,6,6] x, float[4,3,3,3] const_w) => (float[] y) {
    r = If (c) <then_branch = a () => (float[] t) { t = Conv(x, const_w) },
                else_branch = b () => (float[] e) { e = Neg(x) }>
    y = Tanh(r) })");
  for (const double condition : {0, 1, 1})
    branch.CheckAgainstInterpreter({Tensor::Scalar(DType::kBool, condition), branch.Sample(1)[1]});
  CHECK(branch.CountSteps("FusedConv") == 1);

  const Compiled loop(R"(g (int64 n, float[2,8] x, float[8,8] const_w) => (float[] y, float[] all) {
    y, all = Loop (n, , x) <body = b (int64 i, bool go, float[2,8] s) => (bool on, float[2,8] t, float[2,8] m) {
      on = Identity(go) m = MatMul(s, const_w) t = Tanh(m) }> })");
  for (const double trips : {3, 0, 1})
    loop.CheckAgainstInterpreter({Tensor::Scalar(DType::kInt64, trips), loop.Sample(1)[1]});
  CHECK(loop.CountSteps("FusedMatMul") == 1);
}

TEST_CASE("sequences pass between plans", "[segments]") {
  const Compiled parts(R"(g (float[n,8] x, int64 i, float[8,3] const_w) => (float[] y, seq(float[]) s) {
    t = Tanh(x) s = SplitToSequence(t) p = SequenceAt(s, i) y = MatMul(p, const_w) })");
  for (const int64_t batch : {2, 5}) parts.CheckAgainstInterpreter(parts.Sample(batch));
  CHECK(parts.CountSteps("FusedMatMul") > 0);
}

TEST_CASE("outputs share no memory with inputs, constants or each other", "[runtime]") {
  for (const char* last : {"Neg(x)", "NonZero(x)"}) {
    const Compiled aliases(absl::StrCat(R"(g (float[2] x) => (float[] same, float[] k, float[] a, float[] b, )",
                                        last[1] == 'e' ? "float" : "int64", R"([] z) <float[2] c = {5,6}> {
      same = Identity(x) k = Identity(c) a = Add(x, c) b = Identity(a) z = )",
                                        last, " }"));
    const Tensor x = Floats({1, 2});
    std::vector<Datum> outputs;
    for (int run = 0; run < 2; ++run) {
      RequireOk(aliases.executable.RunInto({x}, outputs));
      const std::vector<std::vector<double>> expected = {{1, 2}, {5, 6}, {6, 8}, {6, 8}};
      for (size_t i = 0; i < expected.size(); ++i) {
        CHECK(Numbers(outputs[i]) == expected[i]);
        std::get<Tensor>(outputs[i]).mutable_values<float>()[0] = -1;
      }
    }
    CHECK(x == Floats({1, 2}));
  }
}

TEST_CASE("outputs go into the caller's buffer, and may be fed back in", "[runtime]") {
  const Compiled swap(R"(g (float[2] x) => (float[] y) <float[2,2] w = {0,1,2,0}> { y = MatMul(x, w) })");
  std::vector<float> buffer(2);
  std::vector<Datum> outputs = {Tensor::Borrow(DType::kFloat32, {2}, buffer.data())};
  RequireOk(swap.executable.RunInto({Floats({1, 3})}, outputs));
  CHECK(buffer == std::vector<float>{6, 1});
  const std::vector<Datum> inputs = outputs;
  RequireOk(swap.executable.RunInto(inputs, outputs));
  CHECK(Numbers(outputs[0]) == std::vector<double>{2, 6});
  CHECK(buffer == std::vector<float>{6, 1});
  // The very same list on both sides.
  RequireOk(swap.executable.RunInto(outputs, outputs));
  CHECK(Numbers(outputs[0]) == std::vector<double>{12, 2});
}

TEST_CASE("an input's default is used unless it is given", "[runtime]") {
  const Compiled sum("g (float[2] x, float[2] b = {10,20}) => (float[] y) { y = Add(x, b) }");
  CHECK(Numbers(ValueOf(sum.executable.Run({Floats({1, 2}), Datum()}))[0]) == std::vector<double>{11, 22});
  CHECK(Numbers(ValueOf(sum.executable.Run({Floats({1, 2}), Floats({1, 1})}))[0]) == std::vector<double>{2, 3});
}

TEST_CASE("a Range that is too large to fold does not become a loop", "[runtime]") {
  const Model model = Parse("g () => (y) <int64 a = {0}, int64 b = {16777217}, int64 c = {1}> { y = Range(a, b, c) }");
  std::string steps;
  const auto record = [&](const PlanSummary& plan) { steps += plan.ToString(); };
  RequireOk(Executable::Compile(model, OnednnBackend(), {.on_plan = record, .warms_up = false}).status());
  CHECK(steps.find("Range") != std::string::npos);
}

TEST_CASE("wrong inputs are named", "[errors]") {
  const Compiled sum("g (float[n] x, float[n] b) => (float[] y) { y = Add(x, b) }");
  const Tensor two = Floats({1, 2});
  sum.CheckAgainstInterpreter({two, two});
  CheckFails(sum.executable.Run({two}).status(), "has 2 inputs");
  CheckFails(sum.executable.Run({two, Datum()}).status(), "input " + Quoted("b") + " was not given");
  CheckFails(sum.executable.Run({two, Tensor::Ints({1, 2})}).status(), "input " + Quoted("b") + " must be");
  CheckFails(sum.executable.Run({two.Reshaped({1, 2}), two}).status(), "input " + Quoted("x") + " must be");
}

TEST_CASE("a name does not tie two sizes together, unless it is trusted", "[errors]") {
  Compiled sum("g (float[n] x, float[n] b) => (float[?] y) { y = Add(x, b) }");
  const std::vector<Datum> inputs = {Floats({1, 2}), Floats({1})};
  CHECK(std::get<Tensor>(ValueOf(sum.executable.Run(inputs))[0]) == Floats({2, 3}));
  RequireOk(TrustDimNames(sum.model));
  CheckFails(ValueOf(Executable::Compile(sum.model, OnednnBackend())).Run(inputs).status(), "dim \"n\" is 2 elsewhere");
}

TEST_CASE("an empty axis is refused only where the model cannot run on it", "[errors]") {
  const Compiled rows("g (float[n,m] x) => (float[n,m] y) <int64[2] s = {0, -1}> { r = Reshape(x, s) y = Neg(r) }");
  rows.CheckAgainstInterpreter({Tensor(DType::kFloat32, {2, 0})});
  CheckFails(rows.executable.Run({Tensor(DType::kFloat32, {0, 2})}).status(), "cannot run on that empty axis");
}

TEST_CASE("an empty cache may have another batch", "[errors]") {
  const Compiled cache("g (float[n,p,2] past, float[n,s,2] x) => (y) { y = Concat <axis = 1> (past, x) }");
  const Tensor x = Floats({1, 2, 3, 4}).Reshaped({2, 1, 2});
  CHECK(std::get<Tensor>(ValueOf(cache.executable.Run({Tensor(DType::kFloat32, {1, 0, 2}), x}))[0]) == x);
}

TEST_CASE("bad values name their node, and spoil no later run", "[errors]") {
  for (const char* body :
       {"[culprit] y = Gather(x, i)", "[culprit] y = GatherElements(x, i)", "[culprit] y = ScatterElements(x, i, x)",
        "d = Sub(i, x) [culprit] y = Div(x, d)", "d = Sub(i, x) [culprit] m = Mod(x, d) y = Add(m, x)"}) {
    INFO(body);
    const Compiled lookup(absl::StrCat("g (int64[2] x, int64[2] i) => (int64[] y) {", body, "}"));
    CheckFails(lookup.executable.Run({Tensor::Ints({7, 8}), Tensor::Ints({0, 8})}).status(), "culprit");
    lookup.CheckAgainstInterpreter({Tensor::Ints({7, 8}), Tensor::Ints({1, 0})});
  }
  const Compiled rnn(R"(g (float[2,1,1] x, float[1,1,1] w, int32[1] n) => (float[] y) {
    [culprit] y = RNN <hidden_size = 1> (x, w, w, , n) })");
  std::vector<Datum> inputs = rnn.Sample(1);
  inputs[2] = Tensor::Of<int32_t>({1}, {3});
  CheckFails(rnn.executable.Run(inputs).status(), "culprit");
}

TEST_CASE("one message lists every unsupported op", "[errors]") {
  const Model model = Parse(R"(g (float[2] x, bool c) => (float[2] y) {
    [outer] a = test.First(x)
    y = If (c) <then_branch = t () => (float[2] b) { [inner] b = test.Second(a) },
                else_branch = e () => (float[2] d) { d = Neg(a) }> })");
  const absl::Status status = Executable::Compile(model, OnednnBackend({})).status();
  for (const char* name : {"First", "Second", "test", "outer", "inner"}) CheckFails(status, Quoted(name));
  CheckFails(status, "opset 1");
}

TEST_CASE("the fallback can be refused", "[errors]") {
  const Model model =
      Parse("g (float[3,3] x) => (float[] y, float[] z) { [first] y = Det(x) [second] z = Hardmax(x) }");
  const absl::Status status = Executable::Compile(model, OnednnBackend({}), {.allow_fallback = false}).status();
  CheckFails(status, "first");
  CheckFails(status, "second");
  Profile profile;
  RequireOk(
      ValueOf(Executable::Compile(model, OnednnBackend({}))).Run(ValueOf(SampleInputs(model)), &profile).status());
  CHECK(std::ranges::count_if(profile, [](const StepTime& time) { return !time.step->fallback.empty(); }) == 2);
}

}  // namespace
}  // namespace graphopt::testing
