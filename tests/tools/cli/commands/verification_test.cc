// What --verify, diff and bisect reach, and what they say about the rest.
#include <algorithm>

#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "tests/tools/cli/shell.h"

namespace graphopt::testing {
namespace {

std::string If(std::string_view result, std::string_view condition, std::string_view yes, std::string_view no) {
  return absl::Substitute(R"( $0 = If($1) <then_branch = t () => (float[] $0_t) { $2 },
                                          else_branch = e () => (float[] $0_e) { $3 }> )",
                          result, condition, yes, no);
}

// Holds for no input that is made up or steered.
constexpr std::string_view kRare = R"( one = Constant<value_float = 1.0>()  sum = ReduceSum<keepdims = 0>(x)
    half = Constant<value_float = 0.37>()  moved = Sub(sum, half)  rare = Equal(moved, one) )";

// The model is right, and each command finds the fault of a rule that turns its Tanh into `wrong`.
void CheckTanhIsReached(const std::string& text, std::string_view wrong = "Neg") {
  INFO(text);
  const Shell shell;
  shell.WriteModel("m.onnx", text);
  shell.Write("my.rules",
              absl::StrCat("wrong (x) => (y) { y = Tanh(x) }\nreplacement (x) => (y) { y = ", wrong, "(x) }"));
  shell.Check({
      {"m.onnx right.onnx --verify", 0, {"!not compared"}},
      {"m.onnx --rules my.rules --verify", 3},
      {"m.onnx wrong.onnx --rules my.rules"},
      {"diff m.onnx wrong.onnx", 3},
      {"diff wrong.onnx right.onnx", 3},
      {"bisect m.onnx --rules my.rules", 3, {"by rule wrong"}},
      {"test reproducer", 0},
      {"test reproducer --rules my.rules", 3},
      {"bisect m.onnx --backend reference", 0, {"nothing to find"}},
      {"bisect m.onnx --backend reference --rules my.rules", 3, {"leaves the reference"}},
  });
}

TEST_CASE("inputs are steered into each branch", "[verification]") {
  const std::string choice = If("y", "c", "y_t = Tanh(x)", "y_e = Relu(x)");
  CheckTanhIsReached("g (float[n,4] x, bool[1] c) => (y) {" + choice + "}");
  CheckTanhIsReached("g (float[n,4] x, bool[1] c) => (y) {" + If("y", "c", "y_t = Relu(x)", "y_e = Tanh(x)") + "}");
  CheckTanhIsReached("g (float[4] x, int64 sr) => (y) <int64 k = {16000}> { c = Equal(sr, k)" + choice + "}");
  // Forced at another size, the Reshape would fail.
  CheckTanhIsReached("g (float[n] x) => (y) <int64 k = {35}, int64[2] s = {5, 7}> { n = Size(x)  c = Equal(n, k)" +
                     If("y", "c", "r = Reshape(x, s)  y_t = Tanh(r)", "y_e = Relu(x)") + "}");
}

TEST_CASE("a condition that differs is found", "[verification]") {
  const Shell shell;
  const std::string text = "g (float[4] x, int64 sr) => (y) <int64 k = {$0}> { c = Equal(sr, k)" +
                           If("y", "c", "y_t = Tanh(x)", "y_e = Relu(x)") + "}";
  shell.WriteModel("a.onnx", absl::Substitute(text, 16000));
  shell.WriteModel("b.onnx", absl::Substitute(text, 8000));
  shell.Check({{"diff a.onnx b.onnx", 3, {"\"sr\" = 16000"}}});
}

TEST_CASE("a branch that no input reaches is forced", "[verification]") {
  const auto model = [](const std::string& nodes) {
    return absl::StrCat("g (float[8] x) => (y) <int64 three = {3}> {", kRare, nodes, "}");
  };
  const std::string plain = If("y", "rare", "y_t = Tanh(x)", "y_e = Relu(x)");
  CheckTanhIsReached(model(plain));
  // The branches become equal, and the If goes.
  CheckTanhIsReached(model(plain), "Relu");
  CheckTanhIsReached(model("rarer = Equal(moved, half)" +
                           If("y", "rare", If("y_t", "rarer", "y_t_t = Tanh(x)", "y_t_e = Sin(x)"), "y_e = Relu(x)")));
  const std::string loop =
      "y = Loop($0, , x) <body = b (int64 i, bool c, float[8] v) => (bool d, float[] w) { d = Identity(c) $1 }>";
  CheckTanhIsReached(model(absl::Substitute(loop, "three", If("w", "rare", "w_t = Tanh(v)", "w_e = Sin(v)"))));
  CheckTanhIsReached(model("trips = Cast<to = 7>(rare)" + absl::Substitute(loop, "trips", "w = Tanh(v)")));
  // The second relies on the rank that the first gives.
  CheckTanhIsReached(model("axes = Constant<value_ints = [0]>()" +
                           If("u", "rare", "u_t = Unsqueeze(x, axes)", "u_e = Sin(x)") +
                           If("y", "rare", "s = Squeeze(u, axes)  y_t = Tanh(s)", "y_e = Add(u, x)")));
}

TEST_CASE("forcing raises no alarm over another way to choose", "[verification]") {
  const Shell shell;
  const auto write = [&](const std::string& name, const std::string& nodes) {
    shell.WriteModel(name, absl::StrCat("g (float[8] x) => (float[8] y) {", kRare, nodes, "}"));
  };
  write("if.onnx", If("y", "rare", "y_t = Tanh(x)", "y_e = Relu(x)"));
  write("swapped.onnx", "usual = Not(rare)" + If("z", "usual", "z_t = Relu(x)", "z_e = Tanh(x)") + "y = Identity(z)");
  write("where.onnx", "a = Tanh(x)  b = Relu(x)  y = Where(rare, a, b)");
  shell.Check({
      {"diff if.onnx swapped.onnx", 0, {"had a condition forced", "!not compared"}},
      {"diff if.onnx where.onnx", 0, {R"(not compared: "then_branch" of If -> "y" never ran)"}},
      {"diff where.onnx if.onnx", 0, {"never ran"}},
  });
}

TEST_CASE("what never ran is named", "[verification]") {
  const Shell shell;
  shell.WriteModel("fixed.onnx",
                   "g (float[8] x) => (y) <bool c = {0}> {" + If("y", "c", "y_t = Tanh(x)", "y_e = Relu(x)") + "}");
  shell.WriteModel("folded.onnx", "g (float[8] x) => (y) <float a = {1}, float b = {2}> { c = Greater(a, b)" +
                                      If("y", "c", "y_t = test.Mystery(x)", "y_e = Relu(x)") + "}");
  shell.WriteModel("failing.onnx", absl::StrCat("g (float[n] x) => (y) <int64[2] s = {5, 7}> {", kRare,
                                                If("y", "rare", "y_t = Reshape(x, s)", "y_e = Relu(x)"), "}"));
  // The condition seems to depend on x, until the first If is gone.
  shell.WriteModel("seeming.onnx",
                   absl::StrCat("g (float[8] x) => (y) {", kRare, If("a", "rare", "a_t = Neg(one)", "a_e = Neg(one)"),
                                "c = Greater(a, one)", If("y", "c", "y_t = Tanh(x)", "y_e = Relu(x)"), "}"));
  // Forced, it never ends.
  shell.WriteModel("endless.onnx", absl::StrCat("g (float[8] x) => (y) {", kRare, R"(y = Loop(, rare, x) <
      body = b (int64 i, bool c, float[8] v) => (bool d, float[] w) { d = Identity(c)  w = Sin(v) }> })"));
  shell.Check({
      {"fixed.onnx --verify", 0, {R"("then_branch" of If -> "y" never ran: no input can lead there)"}},
      {"seeming.onnx --verify", 0, {"If 2 0", "never ran"}},
      {"folded.onnx --verify", 0, {"never ran"}},
      {"failing.onnx --verify", 0, {R"("then_branch" of If -> "y" never ran)"}},
      {"failing.onnx --verify --json", 0, {"not_compared", "never ran"}},
      {"bisect failing.onnx", 0, {"nothing to find", "never ran"}},
      {"endless.onnx --verify", 0, {R"("body" of Loop -> "y" never ran)"}},
  });
}

TEST_CASE("both models get the same draws", "[verification]") {
  CheckTanhIsReached("g (float[8] x) => (y) { r = RandomNormalLike(x)  a = Add(r, x)  y = Tanh(a) }");
  CheckTanhIsReached("g (float[8] x, bool c) => (y) {" +
                     If("y", "c", "r = RandomUniform<shape = [8]>()  y_t = Tanh(r)", "y_e = Relu(x)") + "}");
  const Shell shell;
  const auto write = [&](const std::string& name, std::string_view nodes) {
    shell.WriteModel(name,
                     absl::StrCat("g (float[64] x) => (float[64] y) <float h = {0.5}, bool on = {1}> {", nodes, "}"));
  };
  write("two.onnx", "a = RandomNormalLike(x)  b = RandomNormalLike(x)  y = Sub(a, b)");
  write("turned.onnx", "b = RandomNormalLike(x)  a = RandomNormalLike(x)  y = Sub(a, b)");
  write("merged.onnx", "a = RandomNormalLike(x)  y = Sub(a, a)");
  write("wider.onnx", "a = RandomNormalLike<scale = 2.0>(x)  b = RandomNormalLike(x)  y = Sub(a, b)");
  write("coin.onnx", "p = Sigmoid(x)  b = Bernoulli(p)  y = Dropout(b, h, on)");
  write("bent.onnx", "p = HardSigmoid(x)  b = Bernoulli(p)  y = Dropout(b, h, on)");
  shell.Check({
      {"two.onnx -O0 --verify"},
      {"two.onnx --float16 --verify"},
      {"coin.onnx --verify"},
      {"diff two.onnx turned.onnx"},
      {"diff two.onnx merged.onnx", 3},
      {"diff merged.onnx two.onnx", 3},
      {"diff two.onnx wider.onnx", 3},
      {"diff coin.onnx bent.onnx", 3, {"what Bernoulli -> \"b\" is given changed"}},
  });
}

TEST_CASE("an unknown op gives both models the same results, if it is untouched", "[verification]") {
  CheckTanhIsReached("g (float[n,8] x) => (float[n,8] y) { u = test.Mystery(x)  y = Tanh(u) }");
  const Shell shell;
  const std::string text = R"(g (float[n,8] x) => (float[n,2] y) <float[3,2] w = {1, 2, 3, 4, 5, 6}> {
      i = Identity(x)  t = Tanh(i)  u = test.Mystery<k = 1>(t)  y = MatMul(u, w) })";
  shell.WriteModel("m.onnx", text);
  shell.WriteModel("before.onnx", absl::StrReplaceAll(text, {{"Tanh", "Sin"}}));
  shell.WriteModel("changed.onnx", absl::StrReplaceAll(text, {{"k = 1", "k = 2"}}));
  shell.WriteModel("replaced.onnx",
                   absl::StrReplaceAll(text, {{"test.Mystery<k = 1>(t)", "Tanh(w)"}, {"MatMul(u, w)", "Sin(u)"}}));
  shell.Write("my.rules", "wrong (x) => (y) { y = Tanh(x) }\nreplacement (x) => (y) { y = Neg(x) }");
  shell.Check({
      {"m.onnx --verify", 0, {"Identity 1 0", "y 0 ok"}},
      {"diff m.onnx before.onnx", 3, {"what test.Mystery -> \"u\" is given changed: operand 0"}},
      {"bisect m.onnx --rules my.rules", 3, {"by rule wrong"}},
      {"diff m.onnx changed.onnx", 1, {"test.Mystery", "no kernel"}},
      {"diff m.onnx replaced.onnx", 1, {"test.Mystery", "no telling"}},
  });
}

// As optimum exports one: a branch for the first step and one for a cache, and names of dims that do not hold.
std::string Decoder(std::string_view mask_dim, std::string_view first_op, std::string_view cached_op) {
  return absl::Substitute(
      R"(g (float[b,seq,4] x, float[b,"$0"] mask, float[b,past,4] cache, bool[1] use_cache) => (y)
      <int64[1] two = {2}> { m = Unsqueeze(mask, two)  all = Concat<axis = 1>(cache, x)  masked = Mul(all, m) $1 })",
      mask_dim,
      If("y", "use_cache", absl::StrCat("y_t = ", cached_op, "(masked)"), absl::StrCat("y_e = ", first_op, "(x)")));
}

TEST_CASE("a decoder is compared in both branches, whatever the length of its mask is called", "[verification]") {
  const Shell shell;
  for (const char* mask_dim : {"past + seq", "past + 1", "total"}) {
    shell.WriteModel("m.onnx", Decoder(mask_dim, "Sin", "Cos"));
    shell.WriteModel("first.onnx", Decoder(mask_dim, "Tanh", "Cos"));
    shell.WriteModel("cached.onnx", Decoder(mask_dim, "Sin", "Tanh"));
    shell.Check({
        {"m.onnx --verify", 0, {R"("x" float[1,64,4], "mask" float[1,128], "cache" float[1,64,4])", "!not compared"}},
        {"m.onnx --verify --json", 0, {R"(\"cache\" float[3,0,4], \"use_cache\" bool[1], \"use_cache\" = 1)"}},
        {"run m.onnx", 0, {"float[1,128]"}},
        {"diff m.onnx first.onnx", 3},
        {"diff m.onnx cached.onnx", 3},
    });
  }
}

TEST_CASE("sizes of 0 and 1, and different sizes under one name, are tried", "[verification]") {
  const Shell shell;
  const auto differ = [&](std::string_view inputs, std::string_view first, std::string_view second,
                          const std::string& on) {
    for (const auto& [name, nodes] : {std::pair("a.onnx", first), std::pair("b.onnx", second)}) {
      shell.WriteModel(name, absl::StrCat("g (", inputs, ") => (y) <int64 one = {1}> {", nodes, "}"));
    }
    shell.Check({{"diff a.onnx a.onnx"}, {"diff a.onnx b.onnx", 3, {on}}});
  };
  differ("float[n] x", "y = Size(x)", "n = Size(x)  y = Max(n, one)", "float[0]");
  differ("float[2,n] x", "y = Squeeze(x)", "y = Identity(x)", "float[2,1]");
  differ("float[n] x, float[n] z", "y = Size(x)", "y = Size(z)", R"("x" float[)");
  shell.Check({{"diff a.onnx b.onnx --trust-dim-names"}});
}

TEST_CASE("lengths reach the end of a sequence", "[verification]") {
  const Shell shell;
  const std::string text = R"(g (float[b,n] x, int64[b] lengths) => (y) <int64 k = {$0}> { y = Min(lengths, k) })";
  shell.WriteModel("a.onnx", absl::Substitute(text, 20));
  shell.WriteModel("b.onnx", absl::Substitute(text, 21));
  shell.Check({{"diff a.onnx b.onnx", 3, {"full lengths"}}});
}

TEST_CASE("NaN alone is no evidence", "[verification]") {
  const Shell shell;
  shell.WriteModel("nan.onnx", "g (float[8] x) => (y) { a = Exp(x)  b = Neg(a)  y = Sqrt(b) }");
  shell.WriteModel("partly.onnx", "g (float[8] x) => (y, a) { a = Exp(x)  b = Neg(a)  y = Sqrt(b) }");
  shell.Check({{"nan.onnx --verify", 1, {"NaN", "--input"}}, {"partly.onnx --verify", 0, {"\"y\" was always NaN"}}});
  CheckTanhIsReached("g (float[64] x) => (y) { a = Sqrt(x)  b = ReduceSum(a)  y = Tanh(b) }");
}

TEST_CASE("the verdict on many inputs and outputs fits a screen", "[verification]") {
  const Shell shell;
  std::string inputs = "float[n] x", outputs = "y", nodes = "y = Tanh(x)";
  for (int i = 0; i < 60; ++i) {
    absl::SubstituteAndAppend(&inputs, ", float[n,m] past_key_values_$0", i);
    absl::SubstituteAndAppend(&outputs, ", present_$0", i);
    absl::SubstituteAndAppend(&nodes, " present_$0 = Sin(past_key_values_$0)", i);
  }
  shell.WriteModel("m.onnx", absl::Substitute("g ($0) => ($1) { $2 }", inputs, outputs, nodes));
  shell.Write("my.rules", "wrong (x) => (y) { y = Tanh(x) }\nreplacement (x) => (y) { y = Neg(x) }");
  for (const char* arguments : {"m.onnx --verify", "m.onnx --verify --rules my.rules"}) {
    const Outcome outcome = shell.Run(arguments);
    CHECK(std::ranges::count(outcome.out, '\n') <= 24);
    CHECK(outcome.out.size() + outcome.error.size() < 1500);
  }
}

}  // namespace
}  // namespace graphopt::testing
