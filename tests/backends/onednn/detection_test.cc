// The kernels that detectors and speech models need beside their layers, against the interpreter.
#include "absl/strings/match.h"
#include "absl/strings/substitute.h"
#include "graphopt/backends/onednn.h"
#include "tests/backends/harness.h"

namespace graphopt::testing {
namespace {

TEST_CASE("ScatterND writes or adds slices in order", "[detection]") {
  for (const std::string type : {"float", "int64", "bool"}) {
    CheckOnednn(absl::Substitute(R"(g ($0[4,5,3] x, $0[2,2,3] u) => (y) <int64[2,2,2] i = {0,1, -1,-5, 2,4, 0,1}> {
                                      y = ScatterND(x, i, u) })",
                                 type),
                {.implementation = "[scatter]"});
  }
  CheckOnednn(R"(g (float[4,5] x, float[3] u) => (y, z) <int64[3,2] i = {1,1, 3,0, 1,1}> {
                   t = Tanh(x)  s = ScatterND <reduction = "add"> (t, i, u)  y = ScatterND(s, i, u)  z = Neg(t) })",
              {.implementation = "[scatter]"});
}

TEST_CASE("CumSum along each axis, in each way", "[detection]") {
  for (const std::string type : {"float", "int64", "int32"}) {
    for (int way = 0; way < 12; ++way) {
      CheckOnednn(absl::Substitute(R"(g ($0[3,7,70] x) => (y) <int64 axis = {$1}> {
                                        n = Abs(x)  y = CumSum <exclusive = $2, reverse = $3> (n, axis) })",
                                   type, way % 3 - 1, way / 3 % 2, way / 6),
                  {.implementation = "[running-sum]", .has_special_inputs = way % 2 == 0 && type != "float"});
    }
  }
}

TEST_CASE("TopK orders ties by position, and NaN above all", "[detection]") {
  for (const auto& [axis, k] : {std::pair(0, 1), {0, 3}, {1, 1}, {1, 17}, {1, 900}, {2, 2}}) {
    for (const int largest : {0, 1}) {
      // Rounding makes ties, and zeros of both signs.
      CheckOnednn(absl::Substitute(R"(g (float[3,900,5] x) => (y, i) <int64[1] k = {$0}> {
                                        r = $3(x)  y, i = TopK <axis = $1, largest = $2> (r, k) })",
                                   k, axis, largest, k % 2 == 0 ? "Neg" : "Round"),
                  {.implementation = "[top-k]", .has_special_inputs = true});
    }
  }
}

TEST_CASE("GridSample in each mode", "[detection]") {
  for (const std::string mode : {"linear", "nearest", "cubic"}) {
    for (const std::string padding : {"zeros", "border", "reflection"}) {
      for (const std::string operands :
           {"float[2,19,5,6] x, float[2,3,40,2] p", "float[1,1,4,3,5] x, float[1,2,3,4,3] p"}) {
        CheckOnEachTarget(absl::Substitute(R"(g ($0) => (y) {
                              y = GridSample <mode = "$1", padding_mode = "$2", align_corners = $3> (x, p) })",
                                           operands, mode, padding, padding.size() % 2),
                          {.implementation = "[sample]"});
      }
    }
  }
}

TEST_CASE("RoiAlign of boxes that are empty, turned over or beyond the image", "[detection]") {
  const auto graph = [](const std::string& attributes, int entry) {
    return absl::Substitute(R"(g (float[2,19,9,11] x) => (y) <int64[5] entries = {0, 1, 1, 0, $1},
        float[5,4] boxes = {1.5,2,8,7.25,  3,3,3,3,  9,8,2,1,  -30,-4,50,40,  20,20,30,30}> {
      y = RoiAlign <output_height = 3, output_width = 4, $0> (x, boxes, entries) })",
                            attributes, entry);
  };
  for (const std::string attributes : {"sampling_ratio = 0", "sampling_ratio = 2, spatial_scale = 0.5",
                                       R"(coordinate_transformation_mode = "output_half_pixel")"}) {
    CheckOnEachTarget(graph(attributes, 1), {.implementation = "[sample]"});
  }
  const Executable executable = ValueOf(Executable::Compile(Parse(graph("sampling_ratio = 1", 2)), OnednnBackend()));
  const absl::Status status = executable.Run({Tensor(DType::kFloat32, {2, 19, 9, 11})}).status();
  CHECK(absl::StrContains(status.message(), "the batch index 2 is out of range"));
}

TEST_CASE("the STFT of real signals", "[detection]") {
  for (const std::string call : {"STFT(x, step, const_w)", "STFT <onesided = 0> (x, step, const_w, length)",
                                 R"(STFT(x, step, "", length))", "STFT(x, step)"}) {
    CheckOnEachTarget(absl::Substitute(R"(g (float[2,777,1] x, float[50] const_w) => (y)
                                            <int64 step = {7}, int64 length = {50}> { y = $0 })",
                                       call),
                      {.implementation = "[spectrum]", .tolerance = 1e-3});
  }
}

}  // namespace
}  // namespace graphopt::testing
