#include "tests/lowering/runtime/endurance.h"

#include <malloc.h>
#include <unistd.h>

#include <fstream>

#include "graphopt/lowering/executable.h"
#include "tests/testing/seeded_constants.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

// oneDNN's primitives, kernels of our own, generated code, weights that only one shape has, and the interpreter.
constexpr char kModel[] = R"(
    g (float[1,2,h,w] x, int64[1] i, float[4,2,3,3] const_taps, float[4,4] const_w) => (y, hard)
        <int64[3] rows = {1,4,-1}> {
      c = Conv <dilations = [2,2], pads = [2,2,2,2]> (x, const_taps)
      p = MaxPool <kernel_shape = [2,2]> (c)
      r = Reshape(p, rows)
      s = Shape(r)
      ones = ConstantOfShape <value = float[1] {1}> (s)
      j = Concat <axis = 2> (r, ones)
      t = Transpose <perm = [0,2,1]> (j)
      m = MatMul(t, const_w)
      e = Erf(m)
      y = Mul(e, t)
      g = Gather <axis = 1> (y, i)
      hard = Hardmax(g) })";

int64_t HeapBytes() {
  const struct mallinfo heap = mallinfo();
  return int64_t{heap.uordblks} + heap.hblkhd;
}

Footprint Measure() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return {HeapBytes(), pages * getpagesize()};
}

Footprint GrowthSince(const Footprint& before) {
  const Footprint now = Measure();
  return {now.heap - before.heap, now.resident - before.resident};
}

Executable CompileIfMeasurable(const std::shared_ptr<const Backend>& backend, const CompileOptions& options) {
  const int64_t before = HeapBytes();
  const Tensor probe(DType::kUint8, {int64_t{1} << 20U});
  if (HeapBytes() - before < probe.num_bytes() / 2) SKIP("the heap is not the C library's");
  return ValueOf(Executable::Compile(ParseWithConstants(kModel), backend, options));
}

}  // namespace

Footprint GrowthOverRuns(const std::shared_ptr<const Backend>& backend, int runs) {
  constexpr int kWarmUp = 100;
  const Executable executable = CompileIfMeasurable(backend, {});
  const Tensor x(DType::kFloat32, {1, 2, 3, 3});
  Footprint before;
  int failures = 0;
  for (int run = -kWarmUp; run < runs; ++run) {
    if (run == 0) before = Measure(), failures = 0;
    Profile profile;
    const Tensor index = Tensor::Ints({run % 10 == 0 ? 99 : 0});
    failures += !executable.Run({x, index}, run % 4 == 0 ? &profile : nullptr).ok();
  }
  const Footprint growth = GrowthSince(before);
  CHECK(failures == runs / 10);
  return growth;
}

Footprint GrowthOverShapes(const std::shared_ptr<const Backend>& backend, int max_plans, int shapes_before,
                           int shapes) {
  // The steps through the grid of sizes mix large and small ones, and the first is the largest.
  const int64_t side = shapes_before + shapes <= 37 * 37 ? 37 : 101;
  constexpr int64_t kStep = 521;
  REQUIRE(shapes_before + shapes <= side * side);
  const Executable executable = CompileIfMeasurable(backend, {.max_plans = max_plans});
  Footprint before;
  for (int shape = 0; shape < shapes_before + shapes; ++shape) {
    if (shape == shapes_before) before = Measure();
    const int64_t cell = shape * kStep % (side * side);
    const Tensor x(DType::kFloat32, {1, 2, 2 + side - cell / side, 2 + side - cell % side});
    RequireOk(executable.Run({x, Tensor::Ints({0})}).status());
  }
  return GrowthSince(before);
}

void Soak(const std::shared_ptr<const Backend>& backend) {
  const auto check = [&](const char* what, const Footprint& growth, int64_t allowed) {
    WARN(backend->name() << ", " << what << ": the heap grew by " << growth.heap / 1024 << " KiB, the resident set by "
                         << growth.resident / 1024 << " KiB");
    CHECK(growth.heap < allowed);
    CHECK(growth.resident < 8 * allowed);
  };
  check("100,000 runs", GrowthOverRuns(backend, 100'000), int64_t{128} << 10U);
  const int max_plans = CompileOptions().max_plans;
  check("10,000 shapes", GrowthOverShapes(backend, max_plans, 2 * max_plans, 10'000), int64_t{1} << 20U);
}

}  // namespace graphopt::testing
