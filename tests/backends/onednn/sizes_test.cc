// The kernels that make positions, masks and random numbers, and those whose results' sizes depend on values.
#include "absl/strings/substitute.h"
#include "graphopt/backends/onednn.h"
#include "tests/backends/harness.h"
#include "tests/testing/seeded_constants.h"

namespace graphopt::testing {
namespace {

TEST_CASE("ranges, fills and triangles", "[onednn]") {
  CheckOnednn(
      R"(g (float[2,300] x) => (float[] r, int32[] f) <float zero = {0}, float end = {200}, float step = {0.75}> {
    m = ReduceMax <keepdims = 0> (x) start = Min(m, zero) r = Range(start, end, step)
    n = Shape(r) f = ConstantOfShape <value = int32[1] {7}> (n) })",
      {"ramp"});
  for (const char* upper : {"0", "1"}) {
    for (const char* shift : {"-9", "-2", "0", "3", "9223372036854775807"}) {
      CheckOnednn(absl::Substitute("g (float[2,5,7] x) => (y) <int64 k = {$1}> { y = Trilu <upper = $0> (x, k) }",
                                   upper, shift),
                  {"triangle"});
    }
  }
}

TEST_CASE("sums and extremes of integers", "[onednn]") {
  for (const char* op : {"ReduceSum", "ReduceMax", "ReduceMin"}) {
    for (const char* type : {"int32", "int64"}) {
      for (const char* keeps : {"0", "1"}) {
        CheckOnednn(absl::Substitute(R"(g ($1[4,5,6] x) => (y, z) <int64[2] axes = {0,2}, int64[1] last = {2}> {
          t = Transpose <perm = [1,2,0]> (x) y = $0 <keepdims = $2> (t, axes) z = $0 <keepdims = $2> (t, last) })",
                                     op, type, keeps),
                    {.implementation = "reduce-integers", .tolerance = 0});
      }
    }
  }
}

TEST_CASE("a Gemm whose addend is not known to fit its product", "[onednn]") {
  for (const char* addend : {"2,4", "m,4", "m,k"}) {
    const Model model = ParseWithConstants(
        absl::Substitute("g (float[n,1] a, float[1,4] b, float[$0] c) => (float[] y) { y = Gemm(a, b, c) }", addend),
        kLatestOpset);
    const Executable executable = ValueOf(Executable::Compile(model, OnednnBackend(), {.allow_fallback = false}));
    const Tensor b = Tensor::FromDoubles(DType::kFloat32, {1, 4}, {1, 2, 3, 4});
    const Tensor c = Tensor::FromDoubles(DType::kFloat32, {2, 4}, {0, 0, 0, 1, 5, 5, 5, 5});
    const std::vector<Datum> fits = {Tensor::FromDoubles(DType::kFloat32, {2, 1}, {1, 10}), b, c};
    CHECK(std::get<Tensor>(ValueOf(executable.Run(fits))[0]).ToDoubles() ==
          std::vector<double>{1, 2, 3, 5, 15, 25, 35, 45});
    const std::vector<Datum> too_short = {Tensor::FromDoubles(DType::kFloat32, {1, 1}, {1}), b, c};
    CHECK(absl::IsInvalidArgument(executable.Run(too_short).status()));
  }
}

TEST_CASE("NonZero and NonMaxSuppression", "[onednn]") {
  CheckOnednn(
      "g (float[3,20,9] x) => (y, z) <float zero = {0}> { r = Relu(x) y = NonZero(r) b = Less(x, zero) z = NonZero(b) "
      "}",
      {.implementation = "search", .tolerance = 0, .has_special_inputs = true});
  for (const char* centered : {"0", "1"}) {
    for (const char* rest : {"most", "most, overlap", "most, overlap, least"}) {
      // Rounded scores have ties.
      CheckOnednn(absl::Substitute(R"(g (float[2,900,4] boxes, float[2,5,900] x) => (y)
          <int64[1] most = {40}, float[1] overlap = {0.2}, float[1] least = {0.1}, float ten = {10}> {
        big = Mul(x, ten) scores = Round(big) y = NonMaxSuppression <center_point_box = $0> (boxes, scores, $1) })",
                                   centered, rest),
                  {.implementation = "suppress", .tolerance = 0});
    }
  }
}

TEST_CASE("seeded draws are the reference's on any number of threads", "[onednn]") {
  for (const char* node :
       {"RandomNormalLike <seed = 1.5, mean = 2.0, scale = 3.0> (x)", "RandomNormal <seed = 2.0, shape = [5,1001]> ()",
        "RandomUniformLike <seed = 3.0, low = -2.0> (x)", "RandomUniform <seed = 0.0, shape = [7]> ()",
        "Bernoulli <seed = 4.0, dtype = 9> (x)", "Multinomial <seed = 5.0, sample_size = 9> (x)"}) {
    CheckOnednn(absl::Substitute("g (float[5,1001] x) => (y) { y = $0 }", node), {"random"});
  }
}

TEST_CASE("attention reads only the keys that are counted", "[onednn]") {
  for (const char* queries : {"1", "2", "30"}) {
    for (const char* causal : {"0", "1"}) {
      for (const char* mask : {"", "bools", "floats"}) {
        CheckOnednn(
            absl::Substitute(R"(g (float[4,4,$0,8] q, float[4,2,150,8] k, float[4,2,150,8] v, bool[$0,150] bools,
                                           float[4,1,$0,150] floats) => (y)
            <int64[4] counts = {149,0,1,70}, int64[8] pads = {0,0,0,0,0,0,1,0},
             int64[1] start = {0}, int64[1] end = {-1}, int64[1] axis = {2}, float inf = {1e38}> {
          huge = Mul(inf, inf) nan = Sub(huge, huge)
          ks = Slice(k, start, end, axis) kn = Pad(ks, pads, nan) vs = Slice(v, start, end, axis) vn = Pad(vs, pads, nan)
          y = Attention <is_causal = $1> (q, kn, vn, $2, , , counts) })",
                             queries, causal, mask),
            {"attention"});
      }
    }
  }
}

TEST_CASE("attention with a past of its own", "[onednn]") {
  for (const char* causal : {"0", "1"}) {
    CheckOnednn(absl::Substitute(R"(g (float[2,3,32] q, float[2,3,16] k, float[2,3,12] v, float[2,2,5,8] pk,
                                       float[2,2,5,6] pv, float[3,8] mask) => (y, keys, values) {
      y, keys, values = Attention <is_causal = $0, q_num_heads = 4, kv_num_heads = 2> (q, k, v, mask, pk, pv) })",
                                 causal),
                {"attention"});
  }
}

TEST_CASE("TensorScatter", "[onednn]") {
  for (const char* rest : {"(c, u)", "(c, u, at)", "<mode = \"circular\"> (c, u, far)"}) {
    CheckOnednn(absl::Substitute(
                    R"(g (float[2,3,6,4] x, float[2,3,2,4] u) => (y) <int64[2] at = {4,1}, int64[2] far = {11,-1}> {
      c = Neg(x) y = TensorScatter $0 })",
                    rest),
                {.implementation = "scatter", .tolerance = 0});
  }
}

}  // namespace
}  // namespace graphopt::testing
