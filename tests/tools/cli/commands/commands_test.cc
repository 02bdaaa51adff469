#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/passes/pass.h"
#include "ir/onnx/encoding/data_set.h"
#include "tests/tools/cli/shell.h"
#include "tools/cli/exit_status.h"

namespace graphopt::testing {
namespace {

constexpr std::string_view kTransposes = R"(
  g (float[n,3,4] x) => (float[n,3,4] y, float[n,3,4] z) <float two = {2}> {
    a = Transpose<perm = [1, 0, 2]>(x)
    b = Transpose<perm = [1, 0, 2]>(a)
    four = Mul(two, two)
    y = Mul(b, four)
    z = Tanh(y)
  })";

constexpr std::string_view kConvolution = R"(
  g (float[1,1,4,4] x) => (float[1,2,4,4] y) <float[2,1,1,1] w = {1, 2}, float[2] p = {0.5, 1.5}> {
    c = Conv(x, w)
    y = BatchNormalization(c, p, p, p, p)
  })";

nlohmann::json JsonOf(const Shell& shell, const std::string& arguments, int status = 0) {
  const Outcome outcome = shell.Run(arguments + " --json");
  INFO(arguments << "\n" << outcome.out << outcome.error);
  REQUIRE(outcome.status == status);
  return nlohmann::json::parse(outcome.out);
}

TEST_CASE("wrong usage exits with 2, and says where to look") {
  Shell shell;
  shell.WriteModel("m.onnx", kTransposes);
  shell.Check({
      {"--version", 0, {"graph-opt 0."}},
      {"--help", 0, {"Examples:", "bisect", "--verify", "!--model-check"}},
      {"bench --help", 0, {"--runs", "graph-opt bench model.onnx"}},
      {"", 2, {"graph-opt --help"}},
      {"run", 2, {"MODEL", "graph-opt run --help"}},
      {"m.onnx --frobnicate", 2, {"--frobnicate"}},
      {"m.onnx a.onnx -o b.onnx", 2, {"two output files"}},
      {"m.onnx -O3", 2, {"from 0 to 1"}},
      {"m.onnx --skip cse,nonsense", 2, {"\"nonsense\"", "graph-opt list"}},
      {"m.onnx --passes nonsense", 2, {"\"nonsense\""}},
      {"m.onnx --explain cse", 2, {"no rule \"cse\""}},
      {"m.onnx --print-after nonsense", 2, {"no pass \"nonsense\""}},
      {"m.onnx --max-rewrites -1", 2, {"at least 0"}},
      {"m.onnx --max-growth plenty", 2, {"no size"}},
      {"m.onnx --input-shape x:1,,3", 2, {"no shape"}},
      {"run m.onnx --backend abacus", 2, {"\"abacus\""}},
      {"run m.onnx --input x.npy", 2, {"NAME=FILE"}},
      {"bench m.onnx --runs 0", 2, {"--runs"}},
      {"list things", 2, {"passes, rules"}},
      {"list passes", 0, {"dead-code", "assign-layouts"}},
      {"list rules", 0, {"fold-constants simplify", "merge-transposes "}},
      {"list ops", 0, {"Conv ai.onnx"}},
      {"list backends", 0, {"onednn", "reference"}},
  });
}

TEST_CASE("bad input exits with 1, names the file, and writes nothing") {
  Shell shell;
  shell.WriteModel("m.onnx", kTransposes);
  shell.WriteModel("custom.onnx", "g (float[2] x) => (float[2] y) { y = test.Mystery(x) }");
  shell.Write("noise.onnx", "\xff\xff\xff not a model");
  shell.Write("empty.onnx", "");
  shell.Write("cut.onnx", shell.Read("m.onnx").substr(0, 60));
  shell.Write("bad.onnxtxt", "g (float[2] x) => {");
  for (const std::string file : {"missing.onnx", "noise.onnx", "empty.onnx", "cut.onnx", "bad.onnxtxt"}) {
    shell.Check({{file + " out.onnx", 1, {file}}, {"run " + file, 1, {file}}, {"diff m.onnx " + file, 1, {file}}});
  }
  shell.Check({
      {"m.onnx -o nowhere/out.onnx", 1, {"nowhere/out.onnx"}},
      {"m.onnx out.onnx --dump-dir m.onnx/dumps", 1, {"m.onnx/dumps"}},
      {"m.onnx out.onnx --input-shape w:1", 1, {"no input \"w\""}},
      {"m.onnx out.onnx --outputs w", 1, {"m.onnx", "\"w\""}},
      {"m.onnx out.onnx --target-opset 99", 1, {"m.onnx", "99"}},
      {"m.onnx out.onnx --verify --input-dir nowhere", 1, {"nowhere"}},
      {"run custom.onnx", 1, {"custom.onnx", "Mystery"}},
      {"test nowhere", 1, {"nowhere"}},
      {"list ops >/dev/full", 1, {"standard output"}},
  });
  CHECK_FALSE(shell.Has("out.onnx"));
}

TEST_CASE("a pass that breaks the graph gives exit status 4") {
  Model model = Parse("g (float[2] x) => (float[2] y) { a = Relu(x) y = Tanh(a) }");
  const Pass reorder{"reorder", "", [](Graph& graph, PassManager&) {
                       graph.MoveBefore(*graph.last(), graph.first());
                       return true;
                     }};
  const absl::Status status = PassManager(model).Run(reorder).status();
  CheckFails(status, "--skip reorder");
  CHECK(cli::ExitStatus(status) == 4);
}

TEST_CASE("optimize follows the flags that choose rewrites") {
  Shell shell;
  shell.WriteModel("m.onnx", kTransposes);
  shell.Check({
      {"m.onnx", 0, {"Transpose 2 0 -2", "nodes 5 2 -3", "merge-transposes 1", "!Wrote"}},
      {"m.onnx -o a.onnx", 0, {"Wrote a.onnx"}},
      {"m.onnx b.onnx", 0, {"Wrote b.onnx"}},
      {"optimize a.onnx c.onnx", 0, {"nodes 2 2\n", "!rewrites"}},
      {"m.onnx -O0", 0, {"nodes 5 5\n"}},
      {"m.onnx --passes fold-constants", 0, {"Transpose 2 2\n", "Mul 2 1"}},
      {"m.onnx --skip fold-constants", 0, {"Transpose 2 0", "!fold-constants"}},
      {"m.onnx --max-rewrites 1", 0, {"nodes 5 4"}},
      {"m.onnx --verify", 0, {"y 0 ok", "z 0 ok", "float[1,3,4]", "float[3,3,4]"}},
      {"m.onnx --verify --test-input-shape x:5,3,4", 0, {"float[5,3,4]", "!float[1,3,4]"}},
  });
  CHECK(shell.Read("a.onnx") == shell.Read("b.onnx"));
  CHECK(OpNames(*ValueOf(LoadModel(shell / "a.onnx")).graph) == "Mul Tanh");
  const auto report = JsonOf(shell, "m.onnx --verify --time-passes --print-changed");
  CHECK(report["before"]["ops"]["Transpose"] == 2);
  CHECK(report["after"]["nodes"] == 2);
  CHECK(report["rules"]["merge-transposes"] == 1);
  CHECK(report["verification"]["matches"] == true);
  CHECK(report["passes"][0]["name"] == "expand-gradient-ops");
}

TEST_CASE("verifying exits with 3 and writes nothing when the outputs change") {
  Shell shell;
  // Float16 cannot tell 100.03 from 100.
  shell.WriteModel("m.onnx",
                   R"(g (float[64,1] x) => (float[64,1] y) <float[1,2] w = {100.03, 100}, float[2,1] v = {50, -50}> {
                                  a = MatMul(x, w)  y = MatMul(a, v) })");
  shell.Check({{"m.onnx out.onnx --float16 --verify", 3, {"m.onnx", "output \"y\"", "nothing was written"}}});
  CHECK(JsonOf(shell, "m.onnx out.onnx --float16 --verify", 3)["verification"]["outputs"][0]["largest_error"] > 0.5);
  CHECK_FALSE(shell.Has("out.onnx"));
  shell.Check({
      {"m.onnx --float16 --float16-io --verify", 3, {"output \"y\""}},
      {"m.onnx out.onnx --float16 --keep-float32 MatMul --float16-io --verify"},
      {"inspect out.onnx", 0, {"input x float16[64,1]", "output y float16[64,1]"}},
      {"m.onnx --float16 --keep-float32 MatMul,Conv", 1, {"no op or node \"Conv\""}},
      {"m.onnx --float16-io", 2, {"need --float16"}},
  });
}

TEST_CASE("a wrong rule is caught by --verify, and bisect leaves a case that fails with it") {
  Shell shell;
  shell.WriteModel("m.onnx", "g (float[n,8] x) => (float[n,8] y) { a = Sin(x)  [guilty] b = Abs(a)  y = Exp(b) }");
  shell.Write("wrong.rules", "drop_abs (x) => (y) { y = Abs(x) }\nreplacement (x) => (y) { y = Relu(x) }\n");
  shell.Check({
      {"m.onnx out.onnx --rules wrong.rules --verify", 3, {"output \"y\"", "graph-opt bisect"}},
      {"bisect m.onnx --rules wrong.rules", 3, {"rewrite 1,", "Abs \"guilty\"", "--skip drop"}},
      {"test reproducer", 0, {"1 of 1 passed"}},
      {"test reproducer --rules wrong.rules", 3, {"reproducer"}},
      {"bisect m.onnx --rules wrong.rules --backend reference -o node", 3, {"leaves the reference at Abs \"guilty\""}},
  });
  CHECK_FALSE(shell.Has("out.onnx"));
  const auto report = JsonOf(shell, "bisect m.onnx --rules wrong.rules", 3);
  CHECK(report["reproducer"]["nodes"] == 1);
  CHECK(absl::StrContains(report["after"].get<std::string>(), "Relu"));
}

TEST_CASE("made-up inputs fall back to sizes that the model takes") {
  Shell shell;
  shell.WriteModel("m.onnx", "g (float[1,n] x) => (float[16,14] y) <int64[2] s = {16, 14}> { y = Reshape(x, s) }");
  shell.WriteModel("odd.onnx", "g (float[1,n] x) => (float[5,13] y) <int64[2] s = {5, 13}> { y = Reshape(x, s) }");
  shell.Check({
      {"m.onnx --verify", 0, {"float[1,224]"}},
      {"run m.onnx", 0, {"float[1,224]"}},
      {"odd.onnx --verify", 1, {"Reshape", "made up", "--test-input-shape"}},
      {"odd.onnx --verify --test-input-shape 1,65", 0, {"float[1,65]"}},
  });
}

TEST_CASE("the surgery flags change the interface, the opset and the storage") {
  Shell shell;
  shell.WriteModel("m.onnx", kTransposes);
  shell.WriteModel("names.onnx", R"(g (float[2,3] "in:0", float[1] k) => (float[2,3] y) <float[1] k = {3}> {
                                      "a,b" = Mul("in:0", k)  y = Tanh("a,b") })");
  shell.WriteModel("fill.onnx", R"(g (int64[1] i) => (float[1] y) <float a = {0}, float b = {9000}, float c = {1}> {
                                     r = Range(a, b, c)  y = Gather(r, i) })");
  shell.Check({
      {"m.onnx a.onnx --input-shape x:7,3,4 --target-opset 21 --verify"},
      {"inspect a.onnx", 0, {"opset 21", "input x float[7,3,4]", "output z float[7,3,4]"}},
      {"names.onnx a.onnx --input-shape in:0:batch,3"},
      {"inspect a.onnx", 0, {"input in:0 float[batch,3]", "default k"}},
      {"inspect names.onnx --freeze-defaults", 0, {"!default k"}},
      {"inspect names.onnx --outputs a,b", 0, {"output a,b", "!Tanh"}},
      {"inspect m.onnx --inputs a --outputs b,y", 0, {"input a", "output b", "output y", "!input x", "!Tanh"}},
      {"inspect m.onnx --drop-outputs z", 0, {"!Tanh"}},
      {"m.onnx --float16 --verify", 0, {"Cast 0"}},
      {"fill.onnx", 0, {"Range 1 1"}},
      {"fill.onnx big.onnx --max-growth 1MB --external-data", 0, {"Range 1 0"}},
  });
  CHECK(std::filesystem::file_size(shell / "big.onnx.data") == 9000 * sizeof(float));
}

TEST_CASE("the debugging flags show each pass") {
  Shell shell;
  shell.WriteModel("m.onnx", kTransposes);
  shell.WriteModel("pad.onnx", R"(g (float[2,2] x) => (float[?,?,?] p, float[?,?] y) <int64[1] axes = {0},
                                                                         int64[6] pads = {1, 1, 1, -1, 1, 1}> {
                                    u = Unsqueeze(x, axes)  p = Pad(u, pads)  [last] y = Squeeze(p, axes) })");
  shell.Check({
      {"m.onnx --print-after simplify", 0, {"# After simplify\n", "z = Tanh (y)", "!= Mul (two, two)"}},
      {"m.onnx --print-changed", 0, {"+++ after simplify", "\n- a = Transpose", "\n z = Tanh", "!after dead-code"}},
      {"m.onnx --time-passes", 0, {"pass runs rewrites ms", "\nsimplify "}},
      {"pad.onnx --explain fuse-unsqueeze-pad-squeeze", 0, {"applied at 0 nodes", "Squeeze \"last\": "}},
      {"m.onnx --explain merge-transposes", 0, {"applied at 1 node"}},
      {"run m.onnx --dump-dir dumps --dot lowered.dot --time-passes", 0, {"assign-layouts"}},
  });
  CHECK(shell.Has("dumps/001-simplify.onnxtxt"));
  CHECK(shell.Read("lowered.dot").starts_with("digraph"));
  const auto is_plan = [](const auto& entry) { return entry.path().string().ends_with("-plan.txt"); };
  CHECK(std::ranges::count_if(std::filesystem::directory_iterator(shell / "dumps"), is_plan) == 1);

  shell.Write("dumps/notes.txt", "mine");
  shell.Check({{"m.onnx -O0 --dump-dir dumps"}});
  CHECK(std::ranges::distance(std::filesystem::directory_iterator(shell / "dumps")) == 2);
  CHECK(shell.Has("dumps/000-input.onnxtxt"));
}

TEST_CASE("each dump of the bundled model loads again and gives the same outputs") {
  Shell shell;
  std::filesystem::copy_file(SourceRoot() / "models/matting_small.onnx", shell / "m.onnx");
  shell.Check({{"m.onnx --dump-dir dumps"}});
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(shell / "dumps")) {
    if (entry.path().extension() != ".onnxtxt") continue;
    shell.Check({{"diff m.onnx dumps/" + entry.path().filename().string(), 0, {" ok\n"}}});
    ++count;
  }
  CHECK(count >= 3);
}

TEST_CASE("names from a model stay text") {
  Shell shell;
  Model model = Parse("g (float[2] x) => (float[2] y) { y = Tanh(x) }");
  const std::string name = "\033[2J\"];\n&lt;\\N\xff\xc2\x9b\xc3\xa9";
  model.graph->SetName(model.graph->inputs()[0], name);
  model.graph->mutable_origin(*model.graph->first()).name = name;
  model.graph->SetOutputs({model.graph->outputs()[0]}, {name + "!"});
  RequireOk(SaveModel(model, shell / "m.onnx"));
  shell.WriteModel("turned.onnx", "g (float[2] \"a\xe2\x80\xaez\") => (float[2] y) { y = Tanh(\"a\xe2\x80\xaez\") }");
  shell.Check({
      {"inspect turned.onnx", 0, {R"(a\xe2\x80\xaez)"}},
      {"inspect m.onnx --dot m.dot", 0, {"input \\x1b[2J\"];\\x0a&lt;\\N\\xff\\xc2\\x9b\xc3\xa9 float[2]"}},
      {"m.onnx --verify --print-after simplify", 0, {"!\xff", "!\xc2\x9b"}},
      {"run m.onnx", 0, {"!\xff", "!\xc2\x9b"}},
      {"bench m.onnx --runs 1 --profile-steps --trace trace.json", 0, {"!\xff", "!\xc2\x9b"}},
  });
  CHECK(absl::StrContains(shell.Read("m.dot"), R"(label="\\x1b[2J\"];\\x0a&amp;lt;\\N\\xff)"));
  CHECK(nlohmann::json::accept(shell.Read("trace.json")));
  CHECK(JsonOf(shell, "inspect m.onnx")["inputs"][0]["name"] == "\033[2J\"];\n&lt;\\N\xef\xbf\xbd\xc2\x9b\xc3\xa9");
}

TEST_CASE("inspect counts parameters and arithmetic") {
  Shell shell;
  shell.WriteModel("conv.onnx", kConvolution);
  shell.WriteModel("product.onnx", "g (float[n,3] a, float[3,5] b) => (float[n,5] y) { y = MatMul(a, b) }");
  const auto report = JsonOf(shell, "inspect conv.onnx");
  CHECK(report["parameters"] == 4);
  CHECK(report["flops"] == 2 * 2 * 4 * 4);
  CHECK(report["largest_results"][0]["bytes"] == 2 * 4 * 4 * sizeof(float));
  CHECK(JsonOf(shell, "inspect product.onnx")["flops"] == "30*n");
  CHECK(JsonOf(shell, "inspect product.onnx --input-shape a:7,3")["flops"] == 210);
}

TEST_CASE("diff exits with 3 only if the outputs differ") {
  Shell shell;
  shell.WriteModel("a.onnx", "g (float[8] x) => (float[8] y) { y = Add(x, x) }");
  shell.WriteModel("same.onnx", "g (float[n] x) => (float[n] y) <float two = {2}> { y = Mul(x, two) }");
  shell.WriteModel("other.onnx", "g (float[8] x) => (float[8] y) { y = Mul(x, x) }");
  shell.WriteModel("renamed.onnx", "g (float[8] x) => (float[8] z) { z = Add(x, x) }");
  shell.Check({
      {"diff a.onnx same.onnx --text", 0, {"input \"x\" float[8] float[n]", "Mul 0 1 +1", "\n+ y = Mul", "y 0 ok"}},
      {"diff a.onnx other.onnx", 3, {"other.onnx", "output \"y\""}},
      {"diff a.onnx other.onnx --no-run", 0, {"Add 1 0"}},
      {"diff a.onnx renamed.onnx", 3, {"only one model has the output \"y\""}},
  });
}

TEST_CASE("run, test and bench use a backend") {
  Shell shell;
  const std::string text = "g (float[n] x) => (float[n] y) { y = Add(x, x) }";
  const Model model = Parse(text);
  for (const std::string name : {"right", "wrong", "loose"}) {
    shell.WriteModel("cases/" + name + "/model.onnx", text);
    const auto data_set = shell / ("cases/" + name + "/test_data_set_0");
    RequireOk(WriteInputFiles(data_set, model, {Tensor::Of<float>({2}, {1, -3})}));
    RequireOk(WriteOutputFiles(data_set, model, {Tensor::Of<float>({2}, {2, name == "right" ? -6.0F : -6.25F})}));
  }
  shell.Write("cases/loose/data.json", R"({"atol": 0.5})");
  shell.WriteModel("bare/model.onnx", text);
  shell.WriteModel("rare.onnx", "g (float[3,3] x) => (float y) { y = Det(x) }");
  shell.Check({
      {"run cases/right/model.onnx --input-dir cases/right/test_data_set_0 --output-dir new/out",
       0,
       {"y float[2] -6 -2 2"}},
      {"run cases/right/model.onnx --input x=new/out/output_0.pb --backend reference", 0, {"-12 -4 4"}},
      {"run rare.onnx --no-fallback", 1, {"rare.onnx", "Det"}},
      {"bench rare.onnx --runs 3 --profile --threads 1", 0, {"3 runs", "1 FALLBACK", "framework overhead"}},
      {"test cases/right cases/loose", 0, {"2 of 2 passed"}},
      {"test cases", 3, {"cases/wrong", "-6.25"}},
      {"test cases/right bare", 1, {"bare", "test_data_set_0"}},
      {"bisect cases/right/model.onnx", 0, {"nothing to find"}},
      {"bisect cases/right/model.onnx --backend onednn", 0, {"nothing to find"}},
  });
  CHECK(shell.Read("new/out/output_0.pb") == shell.Read("cases/right/test_data_set_0/output_0.pb"));
  CHECK(JsonOf(shell, "test cases bare", 3)["refused"] == 1);

  const auto report = JsonOf(shell, "bench rare.onnx --runs 4 --profile --trace trace.json");
  CHECK(report["runs"] == 4);
  for (const char* key : {"median_ms", "first_run_ms", "compile_ms"}) CHECK(report[key].is_number_float());
  CHECK(report["profile"]["ops"][0]["calls"] == 1);
  CHECK(report["profile"]["ops"][0]["fallbacks"] == 1);
  const auto events = nlohmann::json::parse(shell.Read("trace.json"))["traceEvents"];
  CHECK(events.size() == 8);
  CHECK(events[1]["name"] == "Det");
}

TEST_CASE("a profile says what limits each step", "[commands]") {
  const Shell shell;
  shell.WriteModel("m.onnx", "g (float[256,256] a, float[256,256] b) => (y) { p = MatMul(a, b) y = Softmax(p) }");
  const auto steps = JsonOf(shell, "bench m.onnx --runs 2 --profile")["profile"]["steps"];
  REQUIRE(steps.size() == 2);
  CHECK(steps[0]["flops"] == 2 * 256 * 256 * 256);
  CHECK(steps[0]["bytes"] == 3 * 256 * 256 * 4);
  CHECK(steps[1]["flops"] == 0);
  CHECK(steps[1]["limited_by"] == "memory");
  CHECK(steps[1]["limit_ms"] > 0);
  shell.Check({{"bench m.onnx --runs 2 --profile", 0, {"of its limit", "% memory", "GFLOP/s"}}});
}

}  // namespace
}  // namespace graphopt::testing
