// Small files that ask for huge work, and writes that fail.
#include <sys/resource.h>

#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/substitute.h"
#include "graphopt/ir/builder.h"
#include "graphopt/ir/onnx.h"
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

TEST_CASE("a model and its data survive a disk that fills up at any point", "[faults]") {
  const TemporaryFolder folder;
  const auto with_weight = [](int64_t count, float value) {
    Model model;
    const Tensor weight = Tensor::Of<float>({count}, std::vector<float>(count, value));
    model.graph->SetOutputs({Builder(*model.graph).Constant(weight)}, {"y"});
    return model;
  };
  const auto stored = [&] {
    return ValueOf(LoadModel(folder / "m.onnx")).graph->outputs()[0]->constant()->UniformValue();
  };
  const auto count_files = [&] { return std::ranges::distance(std::filesystem::directory_iterator(folder.path())); };
  RequireOk(SaveModel(with_weight(1000, 1), folder / "m.onnx", {.external_data = true}));
  for (const rlim_t room : {0, 50, 4000, 7999, 8000}) {
    absl::Status status;
    {
      rlimit before{};
      getrlimit(RLIMIT_FSIZE, &before);
      const rlimit lowered{room, before.rlim_max};
      const auto handler = std::signal(SIGXFSZ, SIG_IGN);
      setrlimit(RLIMIT_FSIZE, &lowered);
      const absl::Cleanup restore = [&] { setrlimit(RLIMIT_FSIZE, &before), std::signal(SIGXFSZ, handler); };
      status = SaveModel(with_weight(2000, 2), folder / "m.onnx", {.external_data = true});
    }
    CHECK(status.ok() == (room == 8000));
    CHECK(stored() == (status.ok() ? 2 : 1));
    CHECK(count_files() == 2);
  }
}

}  // namespace
}  // namespace graphopt::testing
