#include "graphopt/passes/rule_file.h"

#include "absl/strings/str_replace.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/passes/observers.h"
#include "graphopt/passes/surgery.h"
#include "passes/checking/baseline.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/testing/seeded_constants.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

struct Outcome {
  absl::Status status;
  std::string ops;
  std::string misses;
};

Outcome Apply(const std::string& text, Model& model) {
  const Rules rules = ValueOf(RulesFromText(text));
  Explanations explanations({rules[0].name});
  Outcome outcome{PassManager(model, {.observers = {&explanations}}).Run(RewritePass("mine", "", rules)).status()};
  outcome.ops = OpNames(*model.graph);
  for (const auto& miss : explanations.misses()) outcome.misses += miss.reason + "\n";
  return outcome;
}

constexpr char kLogSoftmax[] = R"(
  r <a> (x) => (y) { p = Softmax <axis = @a> (x)  y = Log (p) }
  replacement <a> (x) => (y) { y = LogSoftmax <axis = @a> (x) })";
constexpr char kLastAxis[] = R"(
  r (x) => (y) { p = Softmax (x)  y = Log (p) }
  replacement (x) => (y) { y = LogSoftmax <axis = -1> (x) })";
constexpr char kTwoConcats[] = R"(
  r (a, b, c) => (y) { t = Concat <axis = @k> (a, b)  y = Concat <axis = @k> (t, c) }
  replacement (a, b, c) => (y) { y = Concat <axis = @k> (a, b, c) })";
constexpr char kDouble[] = R"(
  r (x) => (y) { two = Constant <value_float = 2> ()  y = Mul (x, two) }
  replacement (x) => (y) { y = Add (x, x) })";
constexpr char kAnyTypeDouble[] = R"(
  r (x) => (y) { c = Constant <value_float = 2.0> ()  two = CastLike (c, x)  y = Mul (x, two) }
  replacement (x) => (y) { y = Add (x, x) })";
constexpr char kOldSqueeze[] = R"(
  <opset_import: ["" : 11]>
  r (x) => (y) { t = Unsqueeze <axes = @axes> (x)  y = Squeeze <axes = @axes> (t) }
  replacement (x) => (x) {})";
constexpr char kOldClip[] = R"(
  <opset_import: ["" : 9]>
  r (x) => (y) { y = Clip <min = 0> (x) }
  replacement (x) => (y) { y = Relu (x) })";
constexpr char kSquareMatrix[] = R"(
  r (float[n, n] x) => (y) { t = Neg (x)  y = Neg (t) }
  replacement (x) => (x) {})";
constexpr char kRejoin[] = R"(
  <opset_import: ["" : 18]>
  r (x) => (y) { a, b = Split <axis = @k, num_outputs = 2> (x)  y = Concat <axis = @k> (a, b) }
  replacement (x) => (x) {})";
constexpr char kFoldNegation[] = R"(
  r (x) => (y) { c = Constant <value = @c> ()  y = Sub (x, c) }
  replacement (x) => (y) { c = Constant <value = @c> ()  n = Neg (c)  y = Add (x, n) })";
constexpr char kConvWithoutBias[] = R"(
  r (x, w) => (y) { n = Neg (x)  y = Conv <pads = @p> (n, w) }
  replacement (x, w) => (y) { t = Conv <pads = @p> (x, w)  y = Neg (t) })";

TEST_CASE("a rule from text rewrites, and keeps the outputs", "[rule_file]") {
  const struct {
    const char* rule;
    const char* graph;
    const char* ops;
    int opset = kLatestOpset;
  } cases[] = {
      {kLogSoftmax, "g (float[2,3] x) => (y) { p = Softmax <axis = 0> (x)  y = Log (p) }", "LogSoftmax"},
      {kLogSoftmax, "g (float[2,3] x) => (y) { p = Softmax (x)  y = Log (p) }", "LogSoftmax", 11},
      {kLastAxis, "g (float[n,3] x) => (y) { p = Softmax <axis = 1> (x)  y = Log (p) }", "LogSoftmax"},
      {kTwoConcats, "g (float[2,2] x) => (y) { t = Concat <axis = 1> (x, x)  y = Concat <axis = -1> (t, x) }",
       "Concat"},
      {kDouble, "g (float[3] x) => (y) <float c = {2}> { y = Mul (c, x) }", "Add"},
      {kDouble, "g (float[2,3] x) => (y) <float[1,3] c = {2, 2, 2}> { y = Mul (x, c) }", "Add"},
      {kAnyTypeDouble, "g (double[3] x) => (y) <double c = {2}> { y = Mul (x, c) }", "Add"},
      {kOldSqueeze, "g (float[3] x) => (y) <int64[1] a = {1}> { t = Unsqueeze (x, a)  y = Squeeze (t, a) }", ""},
      {kOldClip, "g (float[9] x) => (y) <float zero = {0}> { y = Clip (x, zero) }", "Relu"},
      {kSquareMatrix, "g (float[k,k] x) => (y) { t = Neg (x)  y = Neg (t) }", ""},
      {kRejoin, "g (float[4] x) => (y) { a, b = Split <num_outputs = 2> (x)  y = Concat <axis = 0> (a, b) }", ""},
      {kFoldNegation, "g (float[3] x, float[3] const_c) => (y) { y = Sub (x, const_c) }", "Add"},
      {kConvWithoutBias,
       "g (float[1,2,4] x, float[2,2,3] const_w) => (y) {"
       "  n = Neg (x)  y = Conv <kernel_shape = [3], strides = [1], pads = [1, 0]> (n, const_w) }",
       "Conv Neg"},
      {"r (x) => (y) { c = Constant <value_float = @s> ()  y = PRelu (x, c) }"
       "replacement (x) => (y) { y = LeakyRelu <alpha = @s> (x) }",
       "g (float[9] x) => (y) <float[1] s = {0.3}> { y = PRelu (x, s) }", "LeakyRelu"},
      {"r (x) => (y) { y = Add (x, x) }"
       "replacement (x) => (y) { c = Constant <value_int = 2> ()  two = CastLike (c, x)  y = Mul (x, two) }",
       "g (double[3] x) => (y) { y = Add (x, x) }", "Mul", 13},
  };
  for (const auto& [rule, graph, ops, opset] : cases) {
    CAPTURE(rule, graph);
    Model model = ParseWithConstants(graph, opset);
    RequireOk(TrustDimNames(model));
    const Baseline baseline = ValueOf(Baseline::Record(model, ValueOf(SampleInputs(model))));
    const Outcome outcome = Apply(rule, model);
    RequireOk(outcome.status);
    CAPTURE(outcome.misses);
    CHECK(outcome.ops == ops);
    CHECK(baseline.Mismatch(ValueOf(ModelFromBytes(ValueOf(ModelToBytes(model))))).empty());
  }
}

TEST_CASE("a rule from text says why it does not apply", "[rule_file]") {
  const struct {
    const char* rule;
    const char* graph;
    const char* reason;
    int opset = kLatestOpset;
  } cases[] = {
      {kLastAxis, "g (float[2,3] x) => (y) { p = Softmax <axis = 0> (x)  y = Log (p) }", "\"axis\" is 0, not 1"},
      {kLastAxis, "g (float[2,3] x) => (y) { p = Relu (x)  y = Log (p) }", "must come from Softmax (line 2)"},
      {kLastAxis, "g (float[2,3] x) => (y, p) { p = Softmax (x)  y = Log (p) }", "also used outside the pattern"},
      {kLogSoftmax, "g (float[2,3] x) => (y) { p = Softmax <axis = 0> (x)  y = Log (p) }", "must come from", 11},
      {kTwoConcats,
       "g (float[2,2] x, float[4,2] z) => (y) { t = Concat <axis = 0> (x, x)  y = Concat <axis = 1> (t, z) }",
       "\"axis\" is 1, not 0"},
      {kTwoConcats, "g (float[2] x) => (y) { t = Concat <axis = 0> (x, x, x)  y = Concat <axis = 0> (t, x) }",
       "it has 3 operands"},
      {kDouble, "g (float[3] x) => (y) <float c = {3}> { y = Mul (x, c) }", "{3}, not float"},
      {kDouble, "g (double[3] x) => (y) <double c = {2}> { y = Mul (x, c) }", "it is double"},
      {kDouble, "g (float[3] x) => (y) <float[2,1] c = {2, 2}> { y = Mul (x, c) }", "it is float[2,1]"},
      {kOldSqueeze,
       "g (float[1,3] x) => (y) <int64[1] a = {2}, int64[1] b = {0}> { t = Unsqueeze (x, a)  y = Squeeze (t, b) }",
       "operand 1 is not int64[1] {2}"},
      {kOldClip, "g (float[3] x) => (y) <float a = {0}, float b = {6}> { y = Clip (x, a, b) }", "it has 3 operands"},
      {kSquareMatrix, "g (float[j,k] x) => (y) { t = Neg (x)  y = Neg (t) }", "would be float[j,k], not float[n,n]"},
      {kRejoin, "g (float[4] x) => (y) { a, b = Split <num_outputs = 2> (x)  y = Concat <axis = 0> (b, a) }",
       "result 0"},
      {kRejoin,
       "g (float[4] x) => (y) { a, b = Split <num_outputs = 2> (x)  c, d = Split <num_outputs = 2> (x)"
       "  y = Concat <axis = 0> (a, d) }",
       "another node gives some results"},
      {kRejoin, "g (float[6] x) => (y) { a, b, c = Split <num_outputs = 3> (x)  y = Concat <axis = 0> (a, b) }",
       "it has 3 results"},
      {kFoldNegation, "g (float[3] x, float[3] c) => (y) { y = Sub (x, c) }", "must be a constant"},
      {kConvWithoutBias, "g (float[1,2,4] x, float[2,2,1] w) => (y) { n = Neg (x)  y = Conv <strides = [2]> (n, w) }",
       "\"strides\" is [2], not [1]"},
      {"r (x) => (y) { s = Sigmoid (x)  y = Mul (x, s) } replacement (x) => (y) { y = Swish (x) }",
       "g (float[3] x) => (y) { s = Sigmoid (x)  y = Mul (s, x) }", "opset cannot express the new Swish", 17},
      {"r (x) => (y) { y = test.A <n = 1> (x) } replacement (x) => (x) {}",
       "g (float[3] x) => (y) { y = test.A <n = 1, m = 2> (x) }", "\"m\" is 2, not absent"},
  };
  for (const auto& [rule, graph, reason, opset] : cases) {
    CAPTURE(rule, graph);
    Model model = Parse(graph, opset);
    const std::string before = OpNames(*model.graph);
    const Outcome outcome = Apply(rule, model);
    RequireOk(outcome.status);
    CAPTURE(outcome.misses);
    CHECK(outcome.ops == before);
    CHECK(outcome.misses.find(reason) != std::string::npos);
  }
}

TEST_CASE("a rule from text matches and makes custom ops", "[rule_file]") {
  Model model = Parse("g (float[n,3] x) => (float[n,3] z) { t = test.A <k = 7> (x)  y = Add (t, x)  z = test.B (y) }");
  RequireOk(Apply(R"(<opset_import: ["com.acme" : 3]>
                     r (x) => (y) { t = test.A <k = @k, missing = @m> (x)  y = Add (x, t) }
                     replacement (x) => (y) { y = com.acme.Fused <size = @k, other = @m> (x) })",
                  model)
                .status);
  const std::string text = ValueOf(ModelToText(model));
  CAPTURE(text);
  CHECK(text.find("\"com.acme\": 3") != std::string::npos);
  const Model again = Parse(text);
  REQUIRE(OpNames(*again.graph) == "Fused B");
  CHECK(again.graph->first()->op().attributes() == Attributes{{"size", int64_t{7}}});
}

TEST_CASE("a wildcard stands for the attributes that a rule does not name", "[rule_file]") {
  constexpr char kTwoPools[] = R"(
    r (x, z) => (y) { a = MaxPool <_ = @rest> (x)  b = MaxPool <_ = @rest> (z)  y = Max (a, b) }
    replacement (x, z) => (y) { m = Max (x, z)  y = MaxPool <_ = @rest> (m) })";
  const auto pools = [](std::string_view second) {
    return Parse(
        absl::StrCat("g (float[1,1,5] x, float[1,1,5] z) => (float[1,1,2] y) { "
                     "a = MaxPool <kernel_shape = [2], strides = [2]> (x)  b = MaxPool <",
                     second, "> (z)  y = Max (a, b) }"));
  };
  Model alike = pools("strides = [2], kernel_shape = [2]"), unlike = pools("kernel_shape = [4]");
  const Model before = alike.Clone();
  CHECK(Apply(kTwoPools, alike).ops == "Max MaxPool");
  CHECK(alike.graph->last()->op() == before.graph->first()->op());
  CHECK(Apply(kTwoPools, unlike).misses.find("its attribute") != std::string::npos);
  CHECK(RulesFromText("r (x) => (y) { y = Relu (x) } replacement (x) => (y) { y = Elu <_ = @rest> (x) }")
            .status()
            .message() == "line 1: the pattern has no variable \"@rest\"");
}

TEST_CASE("a custom op has the sizes of what it replaced", "[rule_file]") {
  Model model = Parse("g (float[n,3] x) => (int64[1] z) { y = Tanh (x)  z = Shape <start = 1> (y) }");
  RequireOk(Apply("r (x) => (y) { y = Tanh (x) } replacement (x) => (y) { y = com.acme.Tanh (x) }", model).status);
  RequireOk(model.graph->ReinferAll().status());
  CHECK(model.graph->first()->result()->type().dims() == model.graph->inputs()[0]->type().dims());
}

TEST_CASE("an explanation names the opset that would let a rule apply", "[rule_file]") {
  Model model = Parse("g (float[3] x) => (float[3] y) { y = Relu (x) }");
  model.opset = 13;
  CHECK(Apply("r (x) => (y) { y = Relu (x) } replacement (x) => (y) { y = Gelu (x) }", model)
            .misses.ends_with("--target-opset 20 would\n"));
  CHECK(Apply("r (x) => (y) { t = Mish (x)  y = Neg (t) } replacement (x) => (x) {}", model).misses ==
        "the rule looks for Mish, which the model's opset 13 lacks; --target-opset 18 has it\n");
}

TEST_CASE("a replacement of another type is a broken rule", "[rule_file]") {
  Model model = Parse("g (float[2,3] x) => (y) { y = Relu (x) }");
  const Outcome outcome = Apply("bad (x) => (y) { y = Relu (x) } replacement (x) => (y) { y = Transpose (x) }", model);
  CHECK(absl::IsInternal(outcome.status));
  CheckFails(outcome.status, "float[2,3] with float[3,2]; leave it out with --skip bad");
}

TEST_CASE("a mistake in a rule file is reported by its line", "[rule_file]") {
  const std::string good = R"(# A comment with { and " in it.
<doc_string: "Text with ( and => { in it.">
my_rule (x) => (y) {
  t = Transpose <perm = @p> (x)
  y = Elu <alpha = 1.0> (t)
}
replacement (x) => (y) {
  e = Elu (x)
  y = Transpose <perm = @p> (e)
}
)";
  const struct {
    const char* from;
    const char* to;
    const char* message;
  } cases[] = {
      {"Elu (x)", "Elu (x", "line 9: expected ')' before \"y = Transpose"},
      {"(e)\n}", "(e)", "line 7: the text ends inside the function"},
      {"Elu (x)", "Eloo (x)", "line 8: opset 27 of ONNX has no op \"Eloo\""},
      {"Elu (x)", "Elu (z)", "line 8: \"z\" is neither an input"},
      {"Elu (x)", "Elu (x, x)", "line 8: Elu in opset 27 cannot have 2 operands"},
      {"Elu (x)", "Cast (x)", "line 8: Cast in opset 27 needs the attribute to"},
      {"Elu (x)", "Constant ()", "line 8: a Constant has one attribute"},
      {"Elu (x)", "Elu <alpha = @p> (x)", "line 8: the attribute alpha must be float, but \"@p\" is ints"},
      {"Elu (x)", "Pad <mode = \"mirror\"> (x, x)", "line 8: "},
      {"Elu (x)", "my.Op <body = g () => () {}> (x)", "line 8: a node here cannot have a subgraph"},
      {"e = ", "x = ", "line 8: the name \"x\" is defined twice"},
      {"alpha", "beta", "line 5: Elu in opset 27 has no attribute \"beta\"; it has alpha"},
      {"1.0", "\"one\"", "line 5: the attribute alpha of Elu must be float, not string"},
      {"1.0", "99999999999999999999999", "line 5: "},
      {"> (t)", "> (x)", "line 4: this node does not lead to the pattern's output"},
      {"@p> (e)", "@q> (e)", "line 9: the pattern has no variable \"@q\""},
      {"my_rule (x) => (y)", "my_rule (x) => (t)", "line 5: the results of a pattern's last node"},
      {"my_rule (x)", "my_rule (x, w)", "line 3: the pattern does not read its input \"w\""},
      {"my_rule", "\"a,b\"", "line 3: name the rule with letters"},
      {"my_rule", "replacement", "line 3: this replacement has no pattern"},
      {"replacement (x)", "other (x)", "line 3: the pattern my-rule must be followed by a function named replacement"},
      {"replacement (x)", "replacement (w, x)", "line 7: the replacement must have the inputs of its pattern"},
      {"replacement (x) => (y)", "replacement (x) => (y, e)", "line 7: the replacement must have as many outputs"},
      {"replacement (x) => (y)", "replacement (x) => (z)", "line 7: nothing defines the output \"z\""},
      {"<doc", "<opset_import: [\"\" : 99], doc", "line 2: the opset is 99"},
  };
  for (const auto& [start, line_end] : {std::pair{"", "\n"}, {"\xEF\xBB\xBF", "\r\n"}, {"", "\r"}}) {
    const auto saved = [&](const std::string& text) { return start + absl::StrReplaceAll(text, {{"\n", line_end}}); };
    const Rules rules = ValueOf(RulesFromText(saved(good)));
    REQUIRE(rules.size() == 1);
    CHECK(rules[0].name == "my-rule");
    CHECK(rules[0].description == "Text with ( and => { in it.");
    for (const auto& [from, to, message] : cases) {
      CAPTURE(to);
      CheckFails(RulesFromText(saved(absl::StrReplaceAll(good, {{from, to}}))).status(), message);
    }
  }
  for (size_t length = 0; length + 1 < good.size(); ++length) CHECK(!RulesFromText(good.substr(0, length)).ok());
  CheckFails(RulesFromText(std::string_view("\xFF\xFEr\0", 4)).status(), "save it as UTF-8");
  CheckFails(LoadRules("no such.rules").status(), "no such.rules");
}

}  // namespace
}  // namespace graphopt::testing
