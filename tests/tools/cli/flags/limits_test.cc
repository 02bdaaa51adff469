// Small files that ask for huge work.
#include "absl/strings/substitute.h"
#include "tests/tools/cli/shell.h"

namespace graphopt::testing {
namespace {

constexpr std::string_view kHeader = R"(<ir_version: 10, opset_import: ["" : 18, "d" : 1]>)";

std::string Repeated(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) absl::StrAppend(&all, text);
  return all;
}

// Loops within loops around `inner`, which reads v0 and gives w0.
std::string Loops(int depth, int64_t trips, std::string inner) {
  for (int i = 0; i < depth; ++i) {
    inner = absl::Substitute(
        R"(w$1 = Loop(n, , v$1) <body = b$0 (int64 i$0, bool c$0, float[] v$0) => (bool d$0, float[] w$0) {
        d$0 = Identity(c$0) $2 }>)",
        i, i + 1, inner);
  }
  return absl::Substitute("$0 g (float[2] v$1) => (float[] w$1) <int64 n = {$2}> { $3 }", kHeader, depth, trips, inner);
}

TEST_CASE("deep nesting is refused, or takes no time", "[limits]") {
  const Shell shell;
  shell.Write("deep.onnxtxt", Loops(40, 1, "w0 = Concat <axis = 0> (v0, v0)"));
  shell.Write("bodies.onnxtxt",
              absl::StrCat(kHeader, "g (bool c) => (y) {", Repeated("y = If(c) <then_branch = t () => (y) {", 20'000)));
  shell.Write("types.onnxtxt", absl::StrCat(kHeader, "g (", Repeated("seq(", 200'000)));
  shell.Write("types.rules", absl::StrCat("rule (", Repeated("seq(", 200'000)));
  shell.Check({{"deep.onnxtxt", 1, {"nest more than 32 deep", "--max-nesting"}},
               {"deep.onnxtxt deep.onnx --max-nesting 40"},
               {"inspect deep.onnx", 1, {"nest more than 32 deep"}},
               {"run deep.onnx --max-nesting 40", 0, {"float[4]"}},
               {"bodies.onnxtxt", 1, {"brackets nest"}},
               {"types.onnxtxt", 1, {"brackets nest"}},
               {"list rules --rules types.rules", 1, {"brackets nest"}}});
}

TEST_CASE("ranks and functions that double at each step are refused", "[limits]") {
  const Shell shell;
  std::string gathers, functions;
  for (int i = 0; i < 50; ++i) {
    absl::SubstituteAndAppend(&gathers, "x$1 = Gather(x$0, x$0)\n", i, i + 1);
    absl::SubstituteAndAppend(
        &functions, R"(<domain: "d", opset_import: ["d" : 1]> f$0 (a) => (b) { t = d.f$1(a) b = d.f$1(t) })", i, i + 1);
  }
  functions += R"(<domain: "d", opset_import: ["" : 18]> f50 (a) => (b) { b = Sin(a) })";
  shell.Write("rank.onnxtxt", absl::StrCat(kHeader, "g (int64[1,1] x0) => (int64[] x50) {", gathers, "}"));
  shell.Write("many.onnxtxt", absl::StrCat(kHeader, "g (float x) => (float y) { y = d.f0(x) }", functions));
  shell.Write("few.onnxtxt", absl::StrCat(kHeader, "g (float x) => (float y) { y = d.f45(x) }", functions));
  shell.Check({{"rank.onnxtxt", 1, {"\"x6\" has rank 65", "--max-rank"}},
               {"rank.onnxtxt --max-rank 4096", 1, {"rank 4097"}},
               {"many.onnxtxt", 1, {"its functions stand for", "--max-inlined-nodes"}},
               {"few.onnxtxt", 0, {"Sin 32"}},
               {"few.onnxtxt --max-inlined-nodes 31", 1, {"over the limit of 31"}}});
}

TEST_CASE("huge constants and loops are left unfolded, and refused when compiled", "[limits]") {
  const Shell shell;
  shell.WriteModel("zeros.onnx", "g () => (y) <int64[2] s = {1048576, 1048576}> { y = ConstantOfShape(s) }");
  shell.WriteModel("range.onnx",
                   "g () => (y) <int64 a = {0}, int64 b = {1000000000000}, int64 c = {1}> { y = Range(a, b, c) }");
  shell.WriteModel("two.onnx", "g (float[200] x) => (y, z) { y = Sin(x) z = Cos(x) }");
  shell.Write("long.onnxtxt", Loops(1, 1'000'000'000'000, "w0 = Sin(v0)"));
  shell.Write("nested.onnxtxt", Loops(2, 10, "w0 = Sin(v0)"));
  shell.Check({{"zeros.onnx out.onnx"},
               {"run out.onnx", 1, {"float[1048576,1048576] needs 4398046511104 bytes", "--max-memory"}},
               {"range.onnx out.onnx"},
               {"run out.onnx", 1, {"Range", "--max-memory"}},
               {"run two.onnx --max-memory 1KB", 1, {"a run needs 1600 bytes"}},
               {"run two.onnx --max-memory 2KB"},
               {"long.onnxtxt out.onnx"},
               {"run out.onnx", 1, {"makes 1000000000000 trips", "--max-trips"}},
               {"run nested.onnxtxt --max-trips 99", 1, {"over the limit of 99"}},
               {"run nested.onnxtxt --max-trips 100"}});
}

TEST_CASE("an attribute counts for each node that a function hands it to", "[limits]") {
  const Shell shell;
  std::string functions;
  for (int i = 0; i < 10; ++i) {
    absl::SubstituteAndAppend(&functions, R"(<domain: "d", opset_import: ["d" : 1]> f$0 <v> (a) => (b) {
        t = d.f$1 <v: floats = @v> (a) b = d.f$1 <v: floats = @v> (t) })",
                              i, i + 1);
  }
  functions += R"(<domain: "d", opset_import: ["" : 18]> f10 <v> (a) => (b) {
      c = Constant <value_floats: floats = @v> () b = Add(a, c) })";
  const auto with_floats = [&](int count) {
    return absl::StrCat(kHeader, "g (float x) => (float[] y) { y = d.f0 <v = [", Repeated("1.0, ", count - 1),
                        "1.0]> (x) }", functions);
  };
  shell.Write("short.onnxtxt", with_floats(1));
  shell.Write("long.onnxtxt", with_floats(4000));
  shell.Check({{"inspect short.onnxtxt --max-inlined-nodes 10000"},
               {"inspect long.onnxtxt --max-inlined-nodes 10000", 1, {"its functions stand for"}}});
}

TEST_CASE("what takes long, or grows step by step, is left unfolded", "[limits]") {
  const Shell shell;
  shell.WriteModel("product.onnx", R"(g () => (y) <int64[2] s = {4000, 4000}> {
      a = ConstantOfShape(s) b = MatMul(a, a) y = ReduceSum(b) })");
  std::string joins, strings;
  for (int i = 0; i < 32; ++i) {
    absl::SubstituteAndAppend(&joins, "x$1 = Concat <axis = 0> (x$0, x$0)\n", i, i + 1);
    absl::SubstituteAndAppend(&strings, "x$1 = StringConcat(x$0, x$0)\n", i, i + 1);
  }
  shell.WriteModel("joins.onnx", absl::StrCat("g () => (y) <float[2] x0 = {1, 2}> {", joins, "y = ReduceMax(x32) }"));
  shell.WriteModel("strings.onnx", absl::StrCat(R"(g () => (x32) <string x0 = {"a"}> {)", strings, "}"), 20);
  shell.Check({{"product.onnx", 0, {"MatMul 1 1"}},
               {"joins.onnx", 0, {"ReduceMax 1 1"}},
               {"strings.onnx", 0, {"StringConcat 32 18"}},
               {"run strings.onnx --max-memory 1MB", 1, {"StringConcat", "--max-memory"}}});
}

TEST_CASE("a node that asks for huge work is refused by every command that would run it", "[limits]") {
  const Shell shell;
  const std::pair<std::string, std::string> cases[] = {
      {"g (float[1000000000] x) => (y) { y = SplitToSequence(x) }", "its sequence needs"},
      {"g (float[1,1,4] x, float[1,1,1000000] w) => (y) { y = Conv <pads = [499999, 499999]> (x, w) }",
       "far larger than its image"},
      {R"(g (float[1000] x) => (y) { y = Einsum <equation = "aa,b,c,d,e,f->"> (e, x, x, x, x, x)
          s = Constant <value_ints = [1000, 1000]> () e = Expand(x, s) })",
       "steps, over the limit"},
      {"g (float[2] x) => (y) <int64[2] s = {1000000000000, 2}> { y = Expand(x, s) }", "--max-memory"},
      {"g (float[100000,100000] x) => (x) {}", "too large to make up"},
      {R"(g (float x) => (y) { y = Loop(, , x) <body = b (int64 i, bool c, float v) => (bool d, float w) {
          d = Identity(c) w = Sin(v) }> })",
       "never ends"},
  };
  for (const auto& [text, cause] : cases) {
    shell.Write("m.onnxtxt", absl::StrCat(kHeader, text));
    for (const char* command : {"run", "--verify -o out.onnx", "diff m.onnxtxt", "bisect"}) {
      shell.Check({{absl::StrCat(command, " m.onnxtxt --max-memory 64GB"), 1, {cause}}});
    }
  }
  CHECK_FALSE(shell.Has("out.onnx"));
}

TEST_CASE("an empty tensor takes no time, however long its other axes", "[limits]") {
  const Shell shell;
  shell.WriteModel("m.onnx", "g (float[1000000000000,0] x) => (y) { c = Concat <axis = 1> (x, x) y = Softmax(c) }");
  shell.Check({{"m.onnx --verify"}, {"run m.onnx", 0, {"float[1000000000000,0]"}}});
}

TEST_CASE("a device without end is not read", "[limits]") {
  Shell().Check({{"inspect /dev/zero", 1, {"is a device"}}});
}

}  // namespace
}  // namespace graphopt::testing
