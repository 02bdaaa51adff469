// The pool of threads in a process that is not ours alone.
#include "backends/onednn/parallel.h"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <latch>
#include <thread>

#include "backends/onednn/claims.h"
#include "graphopt/backends/onednn.h"
#include "graphopt/ir/interpreter.h"
#include "passes/checking/compare.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/backends/harness.h"
#include "tests/testing/seeded_constants.h"

namespace graphopt::testing {
namespace {

constexpr const char* kGraphs[] = {
    "g (uint8[128,256] x, int8[256,128] w) => (int32[] y) { y = MatMulInteger(x, w) }",
    "g (float[2,16,24,24] x, float[32,16,5,5] const_w) => (float[] y) { y = Conv <strides = [2,2]> (x, const_w) }",
    "g (float[256,256] x, float[256,256] const_w) => (float[] y) { m = MatMul(x, const_w) y = Softmax(m) }",
    R"(<ir_version: 10, opset_import: ["": 21, "graphopt": 1]> g (float[8,16,12,12] x, float[8,16,5,5] d) => (float[] y) {
      y = graphopt.ConvWeightGrad <kernel_shape = [3,3], strides = [2,2]> (x, d) })",
};

// A model that has run.
struct Compiled {
  explicit Compiled(const char* graph)
      : model(ParseWithConstants(graph, kLatestOpset)),
        inputs(ValueOf(SampleInputs(model, {1, 2, 7}))),
        expected(ValueOf(Interpret(*model.graph, inputs))[0]),
        executable(ValueOf(Executable::Compile(model, OnednnBackend({3})))) {
    REQUIRE(IsRight());
  }

  bool IsRight() const {
    const absl::StatusOr<std::vector<Datum>> outputs = executable.Run(inputs);
    return outputs.ok() && Compare(outputs->front(), expected, {1e-3, 1e-3}).mismatch.empty();
  }

  Model model;
  std::vector<Datum> inputs;
  Datum expected;
  Executable executable;
};

// A child that hangs is ended, and fails.
bool HoldsInChild(absl::FunctionRef<bool()> holds) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(holds() ? 0 : 1);
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

// Whether two shares are under way at the same time, within a generous while.
bool SharesOverlap() {
  std::atomic<int> begun = 0;
  std::atomic<int> met = 0;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  onednn::RunShares(2, [&](int /*share*/) {
    for (++begun; begun < 2 && std::chrono::steady_clock::now() < deadline;) std::this_thread::yield();
    met += begun == 2 ? 1 : 0;
  });
  return met == 2;
}

TEST_CASE("primitives are right with more shares than cores", "[pool]") {
  for (const char* graph : kGraphs)
    CheckBackends(graph, {.tolerance = 1e-3}, {OnednnBackend({1}), OnednnBackend({2}), OnednnBackend({19})});
}

TEST_CASE("a model runs within a share of the pool", "[pool]") {
  for (const char* graph : kGraphs) {
    INFO(graph);
    const Compiled compiled(graph);
    std::atomic<int> right = 0;
    onednn::RunShares(2, [&](int /*share*/) { right += compiled.IsRight() ? 1 : 0; });
    CHECK(right == 2);
  }
}

TEST_CASE("a forked child runs a model that its parent has run, and so does the parent", "[pool]") {
  for (const char* graph : kGraphs) {
    INFO(graph);
    const Compiled compiled(graph);
    CHECK(HoldsInChild([&] { return compiled.IsRight() && HoldsInChild([&] { return compiled.IsRight(); }); }));
    CHECK(compiled.IsRight());
  }
}

TEST_CASE("after a fork, both processes have threads", "[pool]") {
  if (onednn::DefaultThreads() < 2) SKIP("there is one core");
  REQUIRE(SharesOverlap());
  CHECK(HoldsInChild(SharesOverlap));
  CHECK(SharesOverlap());
}

TEST_CASE("a child runs a model that another thread of its parent is running", "[pool]") {
  const Compiled compiled(kGraphs[2]);
  std::latch has_run(1);
  std::atomic<bool> is_right = true;
  const std::jthread server([&](const std::stop_token& stop) {
    is_right = compiled.IsRight();
    has_run.count_down();
    while (is_right && !stop.stop_requested()) is_right = compiled.IsRight();
  });
  has_run.wait();
  for (int i = 0; i < 20; ++i) CHECK(HoldsInChild([&] { return compiled.IsRight(); }));
  CHECK(is_right);
}

TEST_CASE("each share runs once, whether the workers are watching or have left", "[pool]") {
  for (int round = 0; round < 3000; ++round) {
    if (round % 100 == 0) std::this_thread::sleep_for(std::chrono::microseconds(round / 10));
    const int shares = 1 + round % 5;
    std::vector<int> calls(shares);
    onednn::RunShares(shares, [&](int share) { ++calls[share]; });
    REQUIRE(std::ranges::count(calls, 1) == shares);
  }
}

TEST_CASE("what a share throws reaches the caller once the others have ended", "[pool]") {
  if (onednn::DefaultThreads() < 2) SKIP("there is one core");
  for (const int thrower : {0, 1}) {
    bool has_ended = false;
    const auto share = [&](int index) {
      if (index == thrower) throw std::bad_alloc();
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      has_ended = true;
    };
    CHECK_THROWS_AS(onednn::RunShares(2, share), std::bad_alloc);
    CHECK(has_ended);
  }
  CHECK(SharesOverlap());
}

TEST_CASE("there are no more threads than the affinity mask has cores", "[pool]") {
  cpu_set_t mask;
  REQUIRE(sched_getaffinity(0, sizeof(mask), &mask) == 0);
  CHECK(onednn::DefaultThreads() >= 1);
  CHECK(onednn::DefaultThreads() <= CPU_COUNT(&mask));
}

TEST_CASE("a share that is done takes the tasks of one that is held up, with all their passes", "[claims]") {
  using onednn::Claims;
  Claims claims({.shares = 2, .tasks = 8, .passes = 3});
  std::vector<std::string> done(8);
  const auto note = [&](char who, int64_t task, int64_t pass) {
    absl::StrAppend(&done[task], std::string(1, who), pass);
  };
  claims.Take(0, Claims::Whose::kAll, [&](int64_t task, int64_t pass) {
    if (task == 1 && pass == 1) claims.Take(1, Claims::Whose::kAll, [&](int64_t t, int64_t p) { note('b', t, p); });
    note('a', task, pass);
  });
  CHECK(done ==
        std::vector<std::string>{"a0a1a2", "a0a1a2", "a0b1b2", "a0b1b2", "b0b1b2", "b0b1b2", "b0b1b2", "b0b1b2"});
}

TEST_CASE("threads that take tasks from each other do each pass of each once, in order", "[claims]") {
  for (int64_t tasks = 0; tasks < 200; ++tasks) {
    onednn::Claims claims({.shares = 3, .tasks = tasks, .passes = 4});
    std::vector<int64_t> passes(tasks);
    onednn::RunShares(3, [&](int share) {
      claims.Take(share, onednn::Claims::Whose::kAll, [&](int64_t task, int64_t pass) {
        if ((task + share) % 7 == 0) std::this_thread::yield();
        passes[task] = 10 * passes[task] + pass + 1;
      });
    });
    REQUIRE(std::ranges::count(passes, 1234) == tasks);
  }
}

}  // namespace
}  // namespace graphopt::testing
