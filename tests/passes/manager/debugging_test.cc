// Comparing outputs, bisecting, and the observers.
#include <catch2/generators/catch_generators.hpp>

#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/passes/observers.h"
#include "graphopt/passes/pipelines.h"
#include "ir/eval/supervised_run.h"
#include "passes/checking/culprit.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "passes/manager/text_diff.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

Baseline BaselineOf(const Model& model) { return ValueOf(Baseline::Record(model, ValueOf(SampleInputs(model)))); }

// Wrong unless the operand is never negative.
Pipeline WithWrongRule() {
  const Pattern x = Any();
  const Rule rule{"drop-abs", "", Op<ops::Abs>(Op<ops::Neg>(x)), [=](const Match& m, Builder&) { return m[x]; }};
  Pipeline pipeline = DefaultPipeline();
  pipeline.insert(pipeline.begin(), Phase{{RewritePass("mine", "", {rule})}});
  return pipeline;
}

// Runs `model` as if the nodes that are `is_faulty` added `error` to their first element.
Engine Faulty(const std::function<bool(const Node&)>& is_faulty, double error) {
  return [=](const Model& model, absl::Span<const Datum> inputs) {
    return InterpretVisiting(*model.graph, inputs,
                             [&](const Node& node, absl::Span<const Datum>, std::vector<Datum>& results) {
                               if (!is_faulty(node)) return;
                               const Tensor right = std::get<Tensor>(results[0]);
                               std::vector<double> values = right.ToDoubles();
                               values[0] += error;
                               results[0] = Tensor::FromDoubles(right.dtype(), right.sizes(), values);
                             });
  };
}

TEST_CASE("the tolerance follows the scale of an output") {
  const auto matches = [](float actual, float expected, float other) {
    return CompareAtScale(Tensor::Of<float>({2}, {actual, other}), Tensor::Of<float>({2}, {expected, other}), 1e-4)
        .mismatch.empty();
  };
  CHECK(matches(0.01, 0, 1000));
  CHECK_FALSE(matches(0.01, 0, 1));
  CHECK_FALSE(matches(2e-5, 1e-5, 0));
  CHECK_FALSE(matches(1, 0, -3.4e38));
}

TEST_CASE("a tie that falls the other way is no mismatch, but a change beside it is") {
  const auto model = [](std::string_view scores, std::string_view table, int last = 0) {
    return Parse(absl::StrCat("g (float[1] x) => (float[1] y) <float[2] s = {", scores, "}, float[2] t = {", table,
                              "}> {", "a = Add(x, s)  i = ArgMax<select_last_index = ", last,
                              ">(a)  y = Gather(t, i) }"));
  };
  const Baseline baseline = BaselineOf(model("1.000001, 1", "5, 9"));
  CHECK(baseline.Mismatch(model("1, 1.000001", "5, 9")).empty());
  CHECK_FALSE(baseline.Mismatch(model("1, 1.01", "5, 9")).empty());
  CHECK_FALSE(baseline.Mismatch(model("1, 1.000001", "5.01, 9")).empty());
  CHECK_FALSE(baseline.Mismatch(model("1, 1", "5, 9", 1)).empty());
}

TEST_CASE("bisection names the first rewrite that changes the outputs") {
  const Model model = Parse(R"(g (float[n,8] x) => (float[n,8] y) {
    a = Exp(x)  b = Neg(a)  c = Abs(b)  d = Log(c)
    e = Neg(d)  [guilty] f = Abs(e)
    h = Add(f, x)  i = Neg(h)  j = Abs(i)  y = Identity(j) })");
  const Baseline baseline = BaselineOf(model);
  CHECK_FALSE(ValueOf(BisectRewrites(model, baseline, DefaultPipeline(), {})));
  CHECK_FALSE(ValueOf(BisectRewrites(model, baseline, WithWrongRule(), {.skip = {"drop-abs"}})));

  const Culprit culprit = ValueOf(BisectRewrites(model, baseline, WithWrongRule(), {})).value();
  CHECK(culprit.pass == "mine");
  CHECK(culprit.rule == "drop-abs");
  CHECK(culprit.number == 2);
  CHECK(culprit.node == "Abs \"guilty\"");
  CHECK(OpNames(*culprit.before->graph) == "Neg Abs");
  CHECK(OpNames(*culprit.after->graph).empty());
  const Reproducer& reproducer = culprit.reproducer.value();
  CHECK(reproducer.reproduces);
  CHECK(OpNames(*reproducer.model.graph) == "Neg Abs");
  CHECK(Compare(reproducer.inputs.at(0), baseline.inputs()[0]).mismatch.empty());
}

TEST_CASE("a reproducer takes in the nodes that the rule needs") {
  const auto [text, expected] = GENERATE(table<std::string, std::string>({
      {"g (float[8] x) => (float[8] y, float[8] b) { a = Sin(x)  b = Neg(a)  y = Abs(b) }", "Neg Abs"},
      {R"(g (float[8] x) => (float[8] y) <bool c = {1}> { a = Sin(x)  y = If(c) <
            then_branch = t () => (float[8] r) { b = Neg(a)  r = Abs(b) },
            else_branch = e () => (float[8] r) { r = Cos(a) }> })",
       "If"},
  }));
  const Model model = Parse(text);
  const Culprit culprit = ValueOf(BisectRewrites(model, BaselineOf(model), WithWrongRule(), {})).value();
  CHECK(culprit.reproducer.value().reproduces);
  CHECK(OpNames(*culprit.reproducer->model.graph) == expected);
}

TEST_CASE("bisection names a pass that goes wrong without a rewrite") {
  const Model model = Parse("g (float[8] x) => (float[8] y) { a = Sin(x)  y = Cos(a) }");
  const Pass bypass{"bypass", "", [](Graph& graph, PassManager&) {
                      graph.SetOperand(*graph.last(), 0, graph.inputs()[0]);
                      return true;
                    }};
  CHECK(ValueOf(BisectRewrites(model, BaselineOf(model), {{{bypass}}}, {})).value().pass == "bypass");
}

TEST_CASE("bisection names the first node that an engine gets wrong") {
  const Model model = Parse(R"(g (float[2] x) => (float[1] y) <float[2] t = {1, 2}> {
    a = Cos(x)  i = ArgMax<select_last_index = 1>(a)  b = Gather(t, i)  c = Neg(b)  [late] d = Abs(c)  y = Exp(d) })");
  const std::vector<Datum> inputs = {Tensor::Of<float>({2}, {0.5, -0.5})};
  const auto op = [](std::string_view name) { return [=](const Node& node) { return node.op().name() == name; }; };
  // This is within the tolerance, and breaks the tie.
  CHECK_FALSE(ValueOf(BisectNodes(model, inputs, Faulty(op("Cos"), 1e-6))));
  CHECK(ValueOf(BisectNodes(model, inputs, Faulty(op("Cos"), 0.1))).value().node == "Cos -> \"a\"");
  CHECK(ValueOf(BisectNodes(model, inputs, Faulty(op("ArgMax"), -1))).value().node == "ArgMax -> \"i\"");

  const auto is_fused = [](const Node& node) { return node.Is<ops::Abs>() && node.operand(0)->ProducedBy<ops::Neg>(); };
  const Culprit culprit = ValueOf(BisectNodes(model, inputs, Faulty(is_fused, 0.1))).value();
  CHECK(culprit.node == "Abs \"late\"");
  CHECK(OpNames(*culprit.reproducer.value().model.graph) == "Neg Abs");
}

TEST_CASE("explanations are for the nodes that are left") {
  Model model = Parse("g (float[8] x) => (float[8] y) { a = Neg(x)  b = Abs(a)  c = Sin(b)  [kept] y = Abs(c) }");
  Explanations explanations({"drop-abs"});
  Statistics statistics;
  RequireOk(PassManager(model, {.observers = {&statistics, &explanations}}).Run(WithWrongRule()));
  REQUIRE(explanations.misses().size() == 1);
  CHECK(explanations.misses()[0].node == "Abs \"kept\"");
  CHECK(explanations.misses()[0].reason == "Sin -> \"c\" must come from Neg");
  CHECK(statistics.rewrites().at("drop-abs") == 1);
  CHECK(statistics.passes().front().rewrites == 1);
}

TEST_CASE("a diff has the hunks of diff -U2") {
  CHECK(UnifiedDiff("a\nb\n", "a\nb\n").empty());
  CHECK(UnifiedDiff("a\nb\nc\nd\ne\nf\ng\nh\ni\n", "A\nb\nc\nd\ne\nf\ng\ni\nj\n") ==
        "@@ -1,3 +1,3 @@\n-a\n+A\n b\n c\n@@ -6,4 +6,4 @@\n f\n g\n-h\n i\n+j\n");
  CHECK(UnifiedDiff("a\nb\nc\n", "b\nc\na\n") == "@@ -1,3 +1,3 @@\n-a\n b\n c\n+a\n");
}

}  // namespace
}  // namespace graphopt::testing
