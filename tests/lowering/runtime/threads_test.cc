// Several threads at once. ThreadSanitizer cannot see how oneTBB orders its own threads, so the one test that starts
// those has a tag of its own.
#include <chrono>
#include <thread>

#include "backends/onednn/crew.h"
#include "graphopt/backends/onednn.h"
#include "graphopt/backends/reference.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/passes/pipelines.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/lowering/runtime/serving.h"
#include "tests/testing/seeded_constants.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

// One plan for each shape. The offsets become a constant of one repeated element.
constexpr char kLayers[] = R"(
    g (float[n,8,12,12] x, float[16,8,3,3] const_wide, float[16,16,1,1] const_point, float[36,32] const_w,
       float[32] const_scale) => (float[n,16,32] y, float[n,16,32] hard) <int64[3] rows = {0,16,36}, int64[2] s = {16,32}> {
      c = Conv <dilations = [2,2], pads = [2,2,2,2]> (x, const_wide)
      p = MaxPool <kernel_shape = [2,2], strides = [2,2]> (c)
      d = Conv(p, const_point)
      r = Reshape(d, rows)
      m = MatMul(r, const_w)
      e = LayerNormalization(m, const_scale)
      a = Attention <q_num_heads = 2, kv_num_heads = 2> (e, e, m)
      offsets = ConstantOfShape <value = float[1] {0.5}> (s)
      shifted = PRelu(a, offsets)
      t = Tanh(shifted)
      y = Mul(t, e)
      hard = Hardmax(a) })";

// Plans for the bodies, and for each number of rows that is picked.
constexpr char kSegments[] = R"(
    g (float[n,8] x, int64 trips, bool c, float[8,8] const_w) => (float[n,8] y, float[k,8] z) <int64 first = {0}> {
      looped = Loop (trips, , x) <body = b (int64 i, bool go, float[n,8] s) => (bool on, float[n,8] t) {
        on = Identity(go) m = MatMul(s, const_w) t = Tanh(m) }>
      y = If (c) <then_branch = a () => (float[n,8] p) { p = Softmax(looped) },
                  else_branch = e () => (float[n,8] q) { q = MatMul(looped, const_w) }>
      r = Relu(x) found = NonZero(r) rows = Gather(found, first) picked = Gather(y, rows) z = MatMul(picked, const_w) })";

TEST_CASE("threads share an executable on oneDNN", "[threads]") {
  const std::string steps = CheckServesThreads(kLayers, OnednnBackend({1}));
  for (const char* kind : {"[onednn:", "FusedMatMul", "Attention", "[elementwise:", "[interpreter:"}) {
    INFO(kind << " in\n" << steps);
    CHECK(steps.find(kind) != std::string::npos);
  }
  CheckServesThreads(kSegments, OnednnBackend({1}));
}

TEST_CASE("each seat of a crew runs once, whether its worker watches, comes late or never comes", "[threads]") {
  onednn::Crew crew(5);
  std::vector<std::jthread> workers(crew.size());
  const auto call_worker = [&](int seat) {
    if (seat != 3) workers[seat] = std::jthread([&crew, seat] { crew.Watch(seat); });
  };
  for (int round = 0; round < 2000; ++round) {
    if (round % 100 == 0) std::this_thread::sleep_for(std::chrono::microseconds(round / 10));
    const int seats = 1 + round % crew.size();
    std::vector<int> calls(seats);
    const auto body = [&](int seat) {
      if ((round + seat) % 7 == 0) std::this_thread::yield();
      ++calls[seat];
    };
    crew.Run(seats, body, call_worker);
    REQUIRE(std::ranges::count(calls, 1) == seats);
  }
}

TEST_CASE("threads share an executable whose runs have two threads each", "[threads][pool]") {
  CheckServesThreads(kLayers, OnednnBackend({2}));
  // Our kernels keep to one thread on less than this.
  CheckServesThreads(R"(g (float[n,256,64] x, float[64,64] const_w) => (float[n,256,64] y) {
      m = MatMul(x, const_w) s = Softmax(m) t = Tanh(s) y = Mul(t, x) })",
                     OnednnBackend({2}));
}

TEST_CASE("threads share an executable on the reference backend", "[threads]") {
  CheckServesThreads(kLayers, ReferenceBackend());
  CheckServesThreads(kSegments, ReferenceBackend());
}

TEST_CASE("threads share an executable, each with variables of its own", "[threads]") {
  const Model model = Parse(R"(g (float[n] x, float[1] total) => (float[n] y, float[1] next) {
      y = Neg(x) sum = ReduceSum(x) next = Add(total, sum) })");
  const Executable executable =
      ValueOf(Executable::Compile(model, OnednnBackend({1}), {.max_plans = 2, .num_variables = 1}));
  CheckOnAllThreads([&](int thread) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Variables variables, executable.NewVariables({Tensor(DType::kFloat32, {1})}));
    std::vector<Datum> outputs;
    for (int64_t n = 1; n <= 10; ++n) {
      const Tensor x = Tensor::Splat(Tensor::Scalar(DType::kFloat32, thread), {n});
      ABSL_RETURN_IF_ERROR(executable.RunInto(variables, {x}, outputs));
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> total, variables.Read());
    return CheckIdentical({total[0]}, {Tensor::FromDoubles(DType::kFloat32, {1}, {55.0 * thread})});
  });
}

// The threads come first, so that in a process of its own they are also the first to need each table and registry.
TEST_CASE("threads load, optimize, export and compile at once", "[threads]") {
  struct Result {
    std::string bytes;
    std::vector<Datum> outputs;
  };
  const std::shared_ptr<const Backend> backend = OnednnBackend({1});
  const auto process = [&](Model model) -> absl::StatusOr<Result> {
    Result result;
    ABSL_RETURN_IF_ERROR(Optimize(model));
    ABSL_ASSIGN_OR_RETURN(result.bytes, ModelToBytes(model));
    ABSL_ASSIGN_OR_RETURN(const Executable executable, Executable::Compile(model, backend));
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> inputs, SampleInputs(model));
    ABSL_ASSIGN_OR_RETURN(result.outputs, executable.Run(inputs));
    return result;
  };
  const std::filesystem::path path = SourceRoot() / "models" / "matting_small.onnx";
  std::vector<Result> results(kServerThreads);
  CheckOnAllThreads([&](int thread) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Model model, LoadModel(path));
    ABSL_ASSIGN_OR_RETURN(results[thread], process(std::move(model)));
    return absl::OkStatus();
  });
  const Result expected = ValueOf(process(ValueOf(LoadModel(path))));
  for (const Result& result : results) {
    CHECK((result.bytes == expected.bytes));
    RequireOk(CheckIdentical(result.outputs, expected.outputs));
  }
}

TEST_CASE("threads compile one model at once", "[threads]") {
  const Model model = ParseWithConstants(kLayers);
  const std::vector<Datum> inputs = ValueOf(SampleInputs(model));
  const auto run = [&]() -> absl::StatusOr<std::vector<Datum>> {
    ABSL_ASSIGN_OR_RETURN(const Executable executable, Executable::Compile(model, OnednnBackend({1})));
    return executable.Run(inputs);
  };
  const std::vector<Datum> expected = ValueOf(run());
  CheckOnAllThreads([&](int /*thread*/) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> outputs, run());
    return CheckIdentical(outputs, expected);
  });
}

}  // namespace
}  // namespace graphopt::testing
