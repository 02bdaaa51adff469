// Counts the allocations of a run.
#include "graphopt/backends/onednn.h"
#include "graphopt/lowering/executable.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/lowering/runtime/allocations.h"
#include "tests/testing/seeded_constants.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

// oneDNN's primitives allocate when they run, so the model has only ops with kernels of our own.
TEST_CASE("a warm run into the caller's buffers allocates nothing", "[runtime]") {
  const Model model = ParseWithConstants(R"(
      g (int64[batch,12] ids, float[50,16] const_table, float[16,16] const_w, float[16] const_s,
         float[1,64,16] const_input, float[1,64,16] const_state) => (float[] y, float[] z) {
        e = Gather(const_table, ids)
        m = MatMul(e, const_w)
        a = Attention <q_num_heads = 2, kv_num_heads = 2> (m, e, e)
        n = LayerNormalization(a, const_s)
        t = Tanh(n)
        p = Mul(t, n)
        z = LSTM <hidden_size = 16> (p, const_input, const_state)
        c = Concat <axis = 2> (p, e)
        s = Softmax(c)
        y = Transpose(s) })");
  const std::vector<Datum> inputs = ValueOf(SampleInputs(model));
  const Executable executable = ValueOf(Executable::Compile(model, OnednnBackend({2}), {.allow_fallback = false}));
  std::vector<Datum> outputs;
  const auto count_allocations = [&] {
    const int64_t before = CountAllocations();
    const absl::Status status = executable.RunInto(inputs, outputs);
    const int64_t count = CountAllocations() - before;
    RequireOk(status);
    return count;
  };
  CHECK(count_allocations() > 0);
  CHECK(count_allocations() == 0);
}

}  // namespace
}  // namespace graphopt::testing
