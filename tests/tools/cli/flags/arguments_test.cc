// What the words of a command line are taken for.
#include "absl/strings/match.h"
#include "tests/tools/cli/shell.h"

namespace graphopt::testing {
namespace {

constexpr std::string_view kThreeOutputs = R"(g (float[n] x, float[m] v) => (float[n] y, float[n] z, float[m] w) {
    y = Sin(x)  z = Cos(x)  a = Identity(v)  w = Tanh(a) })";

TEST_CASE("a list takes the words after it, but no model file", "[arguments]") {
  const Shell shell;
  shell.WriteModel("m.onnx", kThreeOutputs);
  shell.Write("bare", shell.Read("m.onnx"));
  shell.Write("z", "mine");
  shell.Write("a.rules", "sine (x) => (y) { y = Sin(x) }\nreplacement (x) => (y) { y = Abs(x) }\n");
  shell.Write("b.rules", "cosine (x) => (y) { y = Cos(x) }\nreplacement (x) => (y) { y = Neg(x) }\n");
  const std::string rules = shell.Read("b.rules");
  shell.Check({
      {"m.onnx --outputs y z", 0, {"Sin 1 1", "Cos 1 1", "!Tanh", "!Wrote"}},
      {"m.onnx --outputs=y z", 0, {"Cos 1 1", "!Wrote"}},
      {"m.onnx --drop-outputs y z", 0, {"!Sin", "!Cos", "!Wrote"}},
      {"m.onnx --skip cse remove-identity", 0, {"Identity 1 1", "!Wrote"}},
      {"m.onnx --rules a.rules b.rules", 0, {"Abs 0 1", "Neg 0 1", "!Wrote"}},
      {"inspect m.onnx --input-shape x:2 v:3", 0, {"x float[2]", "v float[3]"}},
      {"m.onnx --outputs y nonsense", 1, {"\"nonsense\""}},
      {"m.onnx --outputs y z out.onnx", 0, {"Cos 1 1", "Wrote out.onnx"}},
      {"--outputs y z m.onnx out.onnx", 0, {"Cos 1 1", "Wrote out.onnx"}},
      {"--outputs y z --verify m.onnx", 0, {"Cos 1 1", "!Wrote"}},
      {"m.onnx --unused-output y z out.onnx 1", 0, {"!Cos", "compared on", "Wrote out.onnx"}},
      {"inspect --outputs y z bare", 0, {"output z", "!output w"}},
      {"m.onnx --outputs y -- plain", 0, {"Wrote plain"}},
  });
  CHECK(shell.Read("z") == "mine");
  CHECK(shell.Read("b.rules") == rules);
}

TEST_CASE("standard output as a file to write gets nothing else", "[arguments]") {
  const Shell shell;
  shell.WriteModel("m.onnx", kThreeOutputs);
  shell.Check({{"m.onnx out.onnx --dot out.dot"}, {"m.onnx /dev/stdout --external-data", 2, {"--external-data"}}});
  for (const std::string flags : {"/dev/stdout", "-o /dev/fd/1 --json", "/dev/stdout --print-changed --time-passes"}) {
    const Outcome outcome = shell.Run("m.onnx " + flags);
    CHECK(outcome.out == shell.Read("out.onnx"));
    CHECK(absl::StrContains(outcome.error, "remove-identity"));
  }
  CHECK(shell.Run("m.onnx --dot /dev/stdout").out == shell.Read("out.dot"));
}

TEST_CASE("without constant folding, no rewrite folds", "[arguments]") {
  const Shell shell;
  shell.WriteModel("m.onnx", R"(g (float[2,2] x) => (a, b, c, d, e, f)
      <float[2,2] w = {1, 2, 3, 4}, int64[1] one = {1}, int64[1] four = {4}, int32[2] k = {1, 2}> {
    n = Neg(w)  a = Mul(x, n)
    u = Unsqueeze(w, one)  t = Transpose<perm = [1, 0, 2]>(u)  b = Add(x, t)
    s = Concat<axis = 0>(four, one)  c = Reshape(x, s)
    d = Shape(x)
    l = CastLike(k, x)  e = Sub(x, l)
    i = Identity(x)  f = Exp(i) })");
  for (const std::string flag : {"--skip-constant-folding", "--skip fold-constants"}) {
    shell.Check({{"m.onnx --verify " + flag,
                  0,
                  {"Neg 1 1", "Unsqueeze 1 1", "Concat 1 1", "Shape 1 1", "CastLike 1 1", "Identity 1 0"}}});
  }
  shell.Check({{"m.onnx", 0, {"Neg 1 0", "Unsqueeze 1 0", "Concat 1 0", "Shape 1 0", "CastLike 1 0"}},
               {"run m.onnx --skip fold-constants"}});
}

}  // namespace
}  // namespace graphopt::testing
