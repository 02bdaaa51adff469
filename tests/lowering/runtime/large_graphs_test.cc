// Graphs that are deep or wide, from the file to the results. `./dev bench --scale` times larger ones.
#include <pthread.h>

#include <algorithm>
#include <numeric>

#include "graphopt/backends/onednn.h"
#include "graphopt/backends/reference.h"
#include "graphopt/ir/builder.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/lowering/executable.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

// Too small for a frame for each node, operand or use.
constexpr size_t kStackBytes = size_t{256} << 10U;

void RunOnSmallStack(std::function<void()> work) {
  pthread_attr_t attributes;
  REQUIRE(pthread_attr_init(&attributes) == 0);
  REQUIRE(pthread_attr_setstacksize(&attributes, kStackBytes) == 0);
  const auto start = [](void* function) -> void* {
    return (*static_cast<std::function<void()>*>(function))(), nullptr;
  };
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, &attributes, start, &work) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

// `build` makes the one output out of a vector, which is then `x`.
void CheckResult(const std::function<Value*(Builder&, Value*)>& build, const std::vector<double>& x,
                 const std::vector<double>& expected) {
  Model model;
  Builder builder(*model.graph);
  Value* output = build(builder, model.graph->AddInput("x", {DType::kFloat32, Dims{Dim::Symbol("n")}}));
  RequireOk(builder.status());
  model.graph->SetOutputs({output}, {"y"});
  for (const auto& backend : {OnednnBackend({1}), ReferenceBackend()}) {
    const auto run = [&]() -> absl::StatusOr<std::vector<Datum>> {
      ABSL_ASSIGN_OR_RETURN(std::string bytes, ModelToBytes(model));
      ABSL_ASSIGN_OR_RETURN(const Model loaded, ModelFromBytes(std::move(bytes)));
      ABSL_ASSIGN_OR_RETURN(const Executable executable, Executable::Compile(loaded, backend));
      return executable.Run({Tensor::FromDoubles(DType::kFloat32, {std::ssize(x)}, x)});
    };
    absl::StatusOr<std::vector<Datum>> outputs;
    RunOnSmallStack([&] { outputs = run(); });
    CHECK(std::get<Tensor>(ValueOf(outputs).at(0)).ToDoubles() == expected);
  }
}

TEST_CASE("a long chain needs no deep stack", "[large]") {
  constexpr int kLinks = 8000;
  const auto count_up = [](Builder& b, Value* x) {
    for (int i = 0; i < kLinks; ++i) x = b.Add(ops::Abs{}, b.Add(ops::Add{}, x, b.ScalarLike(x, 1)));
    return x;
  };
  CheckResult(count_up, {0, -5}, {kLinks, kLinks + 3});
}

TEST_CASE("a node sums thousands of users of one value", "[large]") {
  constexpr int kTerms = 3000;
  const auto sum = [](Builder& b, Value* x) {
    Value* shared = b.Add(ops::Abs{}, x);
    Values terms(kTerms);
    for (int i = 0; i < kTerms; ++i) terms[i] = b.Add(ops::Floor{}, b.Add(ops::Add{}, shared, b.ScalarLike(x, i)));
    return b.Add(ops::Sum{}, terms);
  };
  constexpr int kSeries = kTerms * (kTerms - 1) / 2;
  CheckResult(sum, {0.5, -2.5}, {kSeries, kSeries + 2 * kTerms});
}

TEST_CASE("thousands of parts of a Split are joined in reverse", "[large]") {
  constexpr int kParts = 3000;
  const auto reverse = [](Builder& b, Value* x) {
    const Values parts = b.AddNode({ops::Split{0}, {x, b.Ints(Sizes(kParts, 1))}, kParts});
    return b.Add(ops::Concat{0}, Values(parts.rbegin(), parts.rend()));
  };
  std::vector<double> x(kParts);
  std::iota(x.begin(), x.end(), 0);
  CheckResult(reverse, x, {x.rbegin(), x.rend()});
}

}  // namespace
}  // namespace graphopt::testing
