// The backend's last pass, and the nodes that it makes.
#include "backends/opencl/codegen/slice_sizes.h"

#include <catch2/generators/catch_generators.hpp>
#include <numeric>

#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/ir/verifier.h"
#include "tests/backends/opencl/harness.h"

namespace graphopt::testing {
namespace {

constexpr const char* kSum =
    "g (float[3,4,5] x) => (y) { a = Constant <value_ints = [1]> () y = ReduceSum <keepdims = 0> (x, a) }";

Model Folded(std::string_view text) {
  Model model = Parse(text);
  RequireOk(PassManager(model, {.target = Target::Backend("any")}).Run(opencl::FoldSliceSizesPass()).status());
  return model;
}

TEST_CASE("the slice sizes of a sum become constant operands", "[slice-sizes]") {
  const Model model = Folded(kSum);
  REQUIRE(OpNames(*model.graph) == "OclBatchedReduceAdd");
  const Node& node = *model.graph->last();
  CHECK(node.operand(1)->constant()->ToInts() == Sizes{20, 1});
  CHECK(node.operand(2)->constant()->ToInts() == Sizes{5, 1});
  CHECK(node.operand(3)->constant()->ToInts() == Sizes{5});
  const std::string dump = ValueOf(ModelToText(model));
  CHECK(dump.find("graphopt.OclBatchedReduceAdd") != std::string::npos);
  CHECK(OpNames(*Parse(dump).graph) == "OclBatchedReduceAdd");
}

TEST_CASE("any other node keeps its op, and its choice of kernel holds the tables", "[slice-sizes]") {
  const Model model = Folded("g (float[2,3] a, float[3] b) => (y) { y = Add(a, b) }");
  CHECK(OpNames(*model.graph) == "Add");
  CHECK(ValueOf(ModelToText(model)).find("on kernel OclStrided, sizes [3,2], broadcast strides [1,1,3,0]") !=
        std::string::npos);
}

TEST_CASE("a sum is folded for any batch, and its tables are verified", "[slice-sizes]") {
  const std::string axes = GENERATE("1", "0", "0,2", "0,1,2");
  const std::string text =
      "g (float[n,4,5] x) => (y) { a = Constant <value_ints = [" + axes + "]> () y = ReduceSum <keepdims = 0> (x, a) }";
  const Model model = Folded(text);
  REQUIRE(OpNames(*model.graph) == "OclBatchedReduceAdd");
  model.graph->SetLayout(model.graph->inputs()[0], {1, 0, 2});
  CheckFails(Verify(*model.graph), "no longer static");

  const Executable executable = ValueOf(Executable::Compile(Parse(text), OpenClShaped(Shaped::kLikeGpu)));
  for (const int64_t batch : {3, 1, 0, 7}) {
    std::vector<int64_t> elements(batch * 20);
    std::iota(elements.begin(), elements.end(), 0);
    const Tensor x = Tensor::FromInts(DType::kFloat32, {batch, 4, 5}, Sizes(elements.begin(), elements.end()));
    CHECK(std::get<Tensor>(ValueOf(executable.Run({x}))[0]) ==
          std::get<Tensor>(ValueOf(Interpret(*Parse(text).graph, {x}))[0]));
  }
}

TEST_CASE("tables that depend on a symbolic dim follow its size", "[slice-sizes]") {
  const Model model = Folded("g (float[2,n] a, float[n] b) => (y) { y = Add(a, b) }");
  CHECK(model.graph->last()->op().RunsOn<opencl::OclStridedBySize>());
}

TEST_CASE("a pass that changes a shape afterwards is caught", "[slice-sizes]") {
  const auto reshape = [](Model model, const Sizes& sizes) {
    const Pass stretch{"stretch", "Changes the input.", [&](Graph& graph, PassManager&) {
                         graph.SetInputType(0, Tensor(DType::kFloat32, sizes).type());
                         return graph.ReinferAll().ok();
                       }};
    return PassManager(model, {.target = Target::Backend("any")}).Run(stretch).status();
  };
  const absl::Status status = reshape(Folded(kSum), {3, 6, 5});
  CHECK(status.code() == absl::StatusCode::kInternal);
  CheckFails(status, "stretch");
  CheckFails(status, "OclBatchedReduceAdd");
  CheckFails(status, "its input slice sizes are stale: it holds [20,1], but its shapes give [30,1]");
  CheckFails(
      reshape(Folded("g (float[2,3] x) => (y) { p = Constant <value_ints = [0,1,0,1]> () y = Pad(x, p) }"), {2, 4}),
      "it holds [2,5], but its shapes give [2,6]");
}

TEST_CASE("so is a change of layout, also if no pass is verified", "[slice-sizes]") {
  const Model model = Folded(kSum);
  model.graph->SetLayout(model.graph->inputs()[0], {0, 2, 1});
  CheckFails(Verify(*model.graph), "stale");
  WeightCache weights;
  CheckFails(OpenClShaped(Shaped::kLikeGpu)->Compile(*model.graph->last(), weights).status(), "stale");
}

TEST_CASE("without the pass, the results are the same", "[slice-sizes]") {
  CheckOpenCl(kSum, {.implementation = "ReduceSum", .skip = {"fold-slice-sizes"}});
}

}  // namespace
}  // namespace graphopt::testing
