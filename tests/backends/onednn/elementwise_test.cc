#include "backends/onednn/elementwise/elementwise.h"

#include <cmath>
#include <limits>
#include <map>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "graphopt/backends/onednn.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/lowering/executable.h"
#include "hwy/targets.h"
#include "lowering/fusion/fused_ops.h"
#include "passes/checking/compare.h"
#include "tests/testing/seeded_constants.h"
#include "tests/testing/special_inputs.h"
#include "tests/testing/testing.h"

namespace graphopt::onednn {
namespace {

using testing::Inputs;
using testing::MakeInput;
using testing::ValueOf;

// The oneDNN backend with clusters as its only pass, held to one instruction set.
class ElementwiseBackend final : public Backend {
 public:
  ElementwiseBackend(InstructionSet set, int threads) : set_(set), threads_(threads) {}

  std::string name() const override { return "elementwise"; }
  absl::Status Supports(const Node& node) const override { return whole_->Supports(node); }
  NodeLayouts Layouts(const Node& node) const override { return whole_->Layouts(node); }
  Pipeline Passes(Stage stage) const override {
    if (stage != Stage::kSelection) return {};
    return {{{ClusterPass(CanJoinCluster)}}};
  }
  absl::StatusOr<Kernel> Compile(const Node& node, WeightCache& weights) const override {
    if (node.Is<Cluster>() || node.op().Has(kElementwise)) return ElementwiseKernel(node, {threads_, weights}, set_);
    return whole_->Compile(node, weights);
  }

 private:
  InstructionSet set_;
  int threads_;
  std::shared_ptr<const Backend> whole_ = OnednnBackend({1});
};

struct Case {
  Inputs inputs = Inputs::kOrdinary;
  int most_threads = 1;
  double tolerance = 2e-6;
};

// For each instruction set of this CPU, the implementations of the plan's steps.
using Plans = std::map<InstructionSet, std::vector<std::string>>;

Plans Check(const std::string& text, const Case& test = {}) {
  INFO(text);
  const Model model = testing::ParseWithConstants(text);
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::vector<Datum> inputs;
  for (const Value* input : model.graph->inputs()) inputs.emplace_back(MakeInput(input->type(), test.inputs, random));
  const std::vector<Datum> expected = ValueOf(Interpret(*model.graph, inputs));

  const absl::Cleanup restore = [] { hwy::DisableTargets(0); };
  Plans plans;
  const auto check_on = [&](InstructionSet set, int64_t disabled_targets) {
    hwy::DisableTargets(disabled_targets);
    for (int threads = 1; threads <= test.most_threads; ++threads) {
      INFO("instruction set " << static_cast<int>(set) << ", without " << disabled_targets << ", threads " << threads);
      const auto record = [&](const PlanSummary& plan) {
        plans[set].clear();
        for (const StepInfo& step : plan.steps) {
          INFO(step.node << ": " << step.fallback);
          CHECK(step.fallback.empty());
          plans[set].push_back(step.implementation);
        }
      };
      const Executable executable = ValueOf(Executable::Compile(
          model, std::make_shared<ElementwiseBackend>(set, threads), {.pipeline = Pipeline{}, .on_plan = record}));
      const std::vector<Datum> actual = ValueOf(executable.Run(inputs));
      for (size_t i = 0; i < expected.size(); ++i) {
        const std::string mismatch = Compare(actual.at(i), expected[i], {test.tolerance, test.tolerance}).mismatch;
        INFO(mismatch);
        CHECK(mismatch.empty());
      }
    }
  };
  // Highway's better targets have the lower bits.
  for (const int64_t disabled : {HWY_SSE2 - 1, HWY_AVX2 - 1, 0LL}) check_on(InstructionSet::kPortable, disabled);
  if (BestInstructionSet() >= InstructionSet::kAvx2) check_on(InstructionSet::kAvx2, HWY_AVX2 - 1);
  if (BestInstructionSet() >= InstructionSet::kAvx512) check_on(InstructionSet::kAvx512, 0);
  return plans;
}

void CheckIsOneLoop(const Plans& plans) {
  const char* const names[] = {"elementwise:portable", "elementwise:jit:avx2", "elementwise:jit:avx512"};
  for (const auto& [set, steps] : plans) CHECK(steps == std::vector<std::string>{names[static_cast<int>(set)]});
}

// `call` reads x and y, and defines z.
std::string OnEveryPair(std::string_view type, std::string_view result, std::string_view call) {
  return absl::Substitute("g ($0[37,1] x, $0[37] y) => ($1[?,?] z) { $2 }", type, result, call);
}

TEST_CASE("odd functions keep their digits near 0, and the sign of 0", "[elementwise]") {
  for (const char* op : {"Erf", "Sin", "Tanh"}) {
    Check(absl::Substitute("g (float[1003] x) => (float[1003] y) <float small = {1e-6}> {"
                           "  t = Mul(x, small)  u = $0(t)  y = Reciprocal(u) }",
                           op),
          {Inputs::kSpecial});
  }
}

TEST_CASE("unary ops on floats give the reference's results", "[elementwise]") {
  const auto check = [](const char* op) {
    return Check(absl::Substitute("g (float[1003] x) => (float[1003] y) { y = $0(x) }", op), {Inputs::kSpecial});
  };
  for (const char* op : {"Abs",
                         "Neg",
                         "Reciprocal",
                         "Sign",
                         "Sqrt",
                         "Floor",
                         "Ceil",
                         "Round",
                         "Exp",
                         "Erf",
                         "Tanh",
                         "Relu",
                         "Sigmoid",
                         "HardSwish",
                         "Softsign",
                         "Mish",
                         "Gelu",
                         "Gelu<approximate=\"tanh\">",
                         "Selu",
                         "Swish",
                         "Swish<alpha=1.7>",
                         "LeakyRelu<alpha=1.5>",
                         "ThresholdedRelu<alpha=0.5>",
                         "Elu<alpha=2.0>",
                         "Celu<alpha=2.0>",
                         "HardSigmoid<alpha=0.3,beta=0.4>",
                         "Shrink<bias=0.25,lambd=1.5>"}) {
    CheckIsOneLoop(check(op));
  }
  for (const char* op : {"Log", "Log1p", "Expm1", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Asin", "Acos", "Atan", "Asinh",
                         "Acosh", "Atanh", "Softplus"}) {
    check(op);
  }
}

TEST_CASE("ops on several floats give the reference's results for every pair of special values", "[elementwise]") {
  for (const char* call : {"Add(x, y)", "Sub(x, y)", "Mul(x, y)", "Div(x, y)", "Min(x, y)", "Max(x, y)", "Max(y, x, y)",
                           "Sum(x, y)", "Pow(x, y)", "Mod<fmod=1>(x, y)", "Mod(x, y)", "Min(x)"}) {
    Check(OnEveryPair("float", "float", absl::StrCat("z = ", call)), {Inputs::kSpecial});
  }
  for (const char* op : {"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"})
    CheckIsOneLoop(Check(OnEveryPair("float", "bool", absl::StrCat("z = ", op, "(x, y)")), {Inputs::kSpecial}));
  for (const char* op : {"And", "Or", "Xor", "Equal"})
    CheckIsOneLoop(Check(OnEveryPair("bool", "bool", absl::StrCat("z = ", op, "(x, y)"))));
  Check(
      "g (float[5,37] x, float[37] y, float z) => (float[5,37] m, float[5,37] p) { m = Mean(x, y, z) p = PRelu(x, y) "
      "}");
}

TEST_CASE("constant operands keep the meaning of special values", "[elementwise]") {
  const auto check = [](std::string_view constant, std::string_view call) {
    Check(absl::Substitute("g (float[99] x) => (float[99] y) <float c = {$0}, float one = {1}> { y = $1 }", constant,
                           call),
          {Inputs::kSpecial});
  };
  for (const char* exponent : {"0", "1", "2", "3", "4", "-1", "-2", "0.5", "-0.5", "1.5", "7"})
    check(exponent, "Pow(x, c)");
  for (const char* bound : {"-2", "2", "nan"}) {
    for (const char* call : {"Clip(x, c, one)", "Clip(x, , c)", "Clip(x, c)", "Max(x, c)", "Min(c, x)", "Div(c, x)"})
      check(bound, call);
  }
  check("0", "Clip(x)");
  Check("g (float[99] x, float low, float[1] high) => (float[99] y) { y = Clip(x, low, high) }");
}

TEST_CASE("integers are exact, and wrap around", "[elementwise]") {
  for (const char* type : {"int64", "int32", "int8", "uint8", "uint64"}) {
    for (const char* call : {"Add(x, y)", "Sub(x, y)", "Mul(x, y)", "Min(x, y)", "Max(x, y, x)", "Abs(x)", "Sign(x)",
                             "BitwiseNot(x)", "BitwiseAnd(x, y)", "BitwiseOr(x, y)", "BitwiseXor(x, y)", "Div(x, c)",
                             "Mod(x, c)", "Mod<fmod=1>(x, c)", "Clip(x, , c)", "Where(less, x, y)"}) {
      Check(OnEveryPair(type, type,
                        absl::Substitute("c = Constant<value = $0 {7}>() less = Less(x, y) z = $1", type, call)),
            {Inputs::kSpecial});
    }
    for (const char* op : {"LessOrEqual", "Greater", "GreaterOrEqual", "Equal"})
      Check(OnEveryPair(type, "bool", absl::StrCat("z = ", op, "(x, y)")), {Inputs::kSpecial});
  }
  for (const char* call : {"z = Neg(x)", "z = Relu(x)"}) Check(OnEveryPair("int64", "int64", call), {Inputs::kSpecial});
  for (const char* call : {"z = BitShift<direction=\"LEFT\">(x, y)", "z = BitShift<direction=\"RIGHT\">(x, y)"}) {
    for (const char* type : {"uint32", "int8", "int64"}) Check(OnEveryPair(type, type, call), {Inputs::kSpecial});
  }
}

TEST_CASE("an integer divided by zero is an error that names the node", "[elementwise]") {
  const Model model = testing::Parse("g (int64[99] x, int64[99] y) => (int64[99] z) { [share] z = Div(x, y) }");
  const Tensor zeros(DType::kInt64, {99});
  const absl::Status status = ValueOf(Executable::Compile(model, OnednnBackend())).Run({zeros, zeros}).status();
  testing::CheckFails(status, "divided by zero");
  testing::CheckFails(status, "share");
}

TEST_CASE("casts give the reference's results between all common types", "[elementwise]") {
  constexpr std::array kTypes = {DType::kFloat32, DType::kFloat16, DType::kBfloat16, DType::kFloat64, DType::kBool,
                                 DType::kInt8,    DType::kInt16,   DType::kInt32,    DType::kInt64,   DType::kUint8,
                                 DType::kUint16,  DType::kUint32,  DType::kUint64};
  for (const DType from : kTypes) {
    for (const DType to : kTypes) {
      // Widening again shows any error in rounding, for which the comparison of narrow floats has room.
      const bool is_narrow = to == DType::kFloat16 || to == DType::kBfloat16;
      Check(absl::Substitute("g ($0[67] x) => ($1[67] y, double[67] z) { y = Cast<to=$2>(x) z = Cast<to=11>($3) }",
                             Name(from), Name(to), static_cast<int>(to), is_narrow ? "y" : "x"),
            {Inputs::kSpecial, 1, 0});
    }
  }
}

TEST_CASE("a lossy cast inside a cluster rounds", "[elementwise]") {
  for (const int narrow : {10, 16, 9, 6}) {
    Check(absl::Substitute("g (float[99] x) => (float[99] y) { a = Cast<to=$0>(x) b = Cast<to=1>(a) y = Sub(x, b) }",
                           narrow),
          {Inputs::kSpecial, 1, 0});
  }
}

TEST_CASE("every length of tail is computed", "[elementwise]") {
  for (const int count : {1, 2, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 127, 513, 2049}) {
    CheckIsOneLoop(Check(absl::Substitute(R"(g (float[$0] x, bool[$0] c) => (float[$0] y, bool[$0] less) {
      a = Sigmoid(x) y = Where(c, a, x) less = Less(y, a) })",
                                          count)));
  }
}

TEST_CASE("operands are broadcast in any pattern, on any number of threads", "[elementwise]") {
  for (const auto& [x, y] : std::vector<std::pair<const char*, const char*>>{{"41003", "1"},
                                                                             {"7001,3", "3"},
                                                                             {"7001,3", "7001,1"},
                                                                             {"3,7001", "3,1"},
                                                                             {"3,7001", "7001"},
                                                                             {"5,89,49", "5,1,49"},
                                                                             {"5,89,49", "89,1"},
                                                                             {"151,1", "1,149"},
                                                                             {"3,1,5,1,7", "11,1,13,1"},
                                                                             {"2,13,1025", "2,1,1025"}}) {
    CheckIsOneLoop(Check(absl::Substitute(R"(g (float[$0] x, float[$1] y, bool[$1] c) => (float[] z) {
      a = Sub(x, y) z = Where(c, a, y) })",
                                          x, y),
                         {.most_threads = 3}));
    Check(absl::Substitute("g (int32[$0] x, int32[$1] y) => (int32[] z) { z = Sub(y, x) }", x, y), {.most_threads = 3});
  }
}

TEST_CASE("channels-last tensors are not reordered", "[elementwise]") {
  for (const int channels : {1, 3, 24}) {
    CheckIsOneLoop(Check(absl::Substitute(R"(
      g (float[2,37,29,$0] x, float[2,$0,1,1] gate, float[2,1,37,29] mask, float[$0,1,1] const_bias,
         float[$0,37,29] const_plane) => (float[2,37,29,$0] y) {
        t = Transpose<perm=[0,3,1,2]>(x)
        a = Add(const_bias, t) b = Mul(gate, a) c = Mul(b, mask) d = Sub(c, const_plane)
        y = Transpose<perm=[0,2,3,1]>(d) })",
                                          channels),
                         {.most_threads = 3}));
  }
}

TEST_CASE("an optimizer's update is one loop with several results", "[elementwise]") {
  CheckIsOneLoop(Check(R"(
    g (float[20011] w, float[20011] g, float[20011] m, float[20011] v, float rate) =>
      (float[20011] w2, float[20011] m2, float[20011] v2)
      <float b1 = {0.9}, float c1 = {0.1}, float b2 = {0.999}, float c2 = {0.001}, float epsilon = {1e-8}> {
      m0 = Mul(m, b1) m1 = Mul(g, c1) m2 = Add(m0, m1)
      positive = Abs(v) v0 = Mul(positive, b2) square = Mul(g, g) v1 = Mul(square, c2) v2 = Add(v0, v1)
      root = Sqrt(v2) below = Add(root, epsilon) ratio = Div(m2, below) step = Mul(ratio, rate) w2 = Sub(w, step) })",
                       {.most_threads = 3, .tolerance = 1e-5}));
}

TEST_CASE("a result overwrites an operand only after all have read it", "[elementwise]") {
  // A cast from double joins no cluster, which leaves `t` in the arena.
  for (const char* rest : {"x = Neg(t) y = Add(t, x) z = Mul(t, y)", "x = Neg(t) y = Sum(t) z = Mul(x, y)",
                           "x = Sum(t) y = Neg(x) z = Sum(y)"}) {
    Check(absl::Substitute("g (double[3001] d) => (x, y, z) { t = Cast<to=1>(d) $0 }", rest));
  }
}

// Ops that round only once, so that every path must agree with the reference exactly.
TEST_CASE("random clusters on random shapes and layouts are exact", "[elementwise]") {
  constexpr std::array kCalls = {"Add($0, $1)", "Sub($0, $1)", "Mul($0, $1)", "Max($0, $1)",         "Min($0, $1, $0)",
                                 "Neg($0)",     "Floor($0)",   "Sum($0)",     "Where(less, $0, $1)", "Mul($0, half)"};
  constexpr std::array kSizes = {1, 2, 3, 17, 40};
  constexpr std::array kOrders = {"0,1,2", "0,2,1", "1,0,2", "2,1,0"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto pick = [&](const auto& choices) { return choices[random() % choices.size()]; };
  for (int round = 0; round < 60; ++round) {
    const std::array sizes = {pick(kSizes), pick(kSizes), pick(kSizes)};
    std::vector<std::string> inputs;
    std::vector<std::string> values;
    std::string nodes;
    for (int i = 0; i < 4; ++i) {
      // Each order is its own inverse.
      const std::string order = pick(kOrders);
      const auto size = [&](size_t axis) { return random() % 4 == 0 ? 1 : sizes[order[2 * axis] - '0']; };
      const std::array dims = {size(0), size(1), size(2)};
      inputs.push_back(absl::Substitute("float[$0] x$1", absl::StrJoin(dims, ","), i));
      absl::StrAppend(&nodes, absl::Substitute("t$0 = Transpose<perm=[$1]>(x$0) ", i, order));
      values.push_back(absl::StrCat("t", i));
    }
    nodes += "less = Less(t0, t1) ";
    for (int i = 0; i < 16; ++i) {
      const std::array operands = {pick(values), pick(values)};
      absl::StrAppend(&nodes, "v", i, " = ", absl::Substitute(std::string_view(pick(kCalls)), operands[0], operands[1]),
                      " ");
      values.push_back(absl::StrCat("v", i));
    }
    Check(absl::Substitute(
              "g ($0) => (v7, v15, y) <float half = {0.5}> { $1 a = Add(v12, v13) b = Sub(v14, a) y = Add(b, v15) }",
              absl::StrJoin(inputs, ", "), nodes),
          {.most_threads = 2, .tolerance = 0});
  }
}

TEST_CASE("a cluster with more live values than registers is still computed", "[elementwise]") {
  std::string nodes;
  std::string terms;
  for (int i = 0; i < 20; ++i) {
    absl::StrAppend(&nodes, absl::Substitute("t$0 = LeakyRelu<alpha=0.$0>(x) ", i + 10));
    absl::StrAppend(&terms, i == 0 ? "t" : ", t", i + 10);
  }
  const Plans plans =
      Check(absl::Substitute("g (float[99] x) => (float[99] y) { $0 y = Sum($1) }", nodes, terms), {.tolerance = 1e-5});
  for (const auto& [set, steps] : plans) {
    CHECK(steps ==
          std::vector<std::string>{set == InstructionSet::kAvx512 ? "elementwise:jit:avx512" : "elementwise:portable"});
  }
}

TEST_CASE("a transformer's mask is one loop", "[elementwise]") {
  CheckIsOneLoop(Check(R"(g (int64[3,1,1,45] mask) => (float[3,1,1,45] y) <float one = {1}, float least = {-3.4e38}> {
    a = Cast<to=1>(mask) b = Sub(one, a) c = Cast<to=9>(b) nan = IsNaN(b) d = Not(nan) e = And(c, d)
    y = Where(e, least, b) })"));
}

}  // namespace
}  // namespace graphopt::onednn
