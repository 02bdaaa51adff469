#include "absl/strings/substitute.h"
#include "tests/backends/opencl/harness.h"

namespace graphopt::testing {
namespace {

void Check(std::string_view inputs, std::string_view body, const std::string& implementation) {
  CheckOpenCl(absl::Substitute("g ($0) => (y) { $1 }", inputs, body), {implementation},
              {Shaped::kLikeCpu, Shaped::kLikeGpu});
}

std::string Ints(std::string_view name, std::string_view values) {
  return absl::Substitute("$0 = Constant <value_ints = [$1]> () ", name, values);
}

TEST_CASE("windows are copied through strides", "[copies]") {
  for (const char* type : {"float", "int64", "bool"}) {
    Check(absl::StrCat(type, "[3,5,7] x"), "y = Transpose <perm = [2,0,1]> (x)", "copy_window");
  }
  Check("float[2,600] x", Ints("s", "1") + Ints("e", "599") + Ints("a", "1") + "y = Slice(x, s, e, a)", "copy_window");
  Check("float[6,9] x",
        Ints("s", "4,8") + Ints("e", "0,-20") + Ints("a", "0,1") + Ints("t", "-2,-3") + "y = Slice(x, s, e, a, t)",
        "copy_window");
  Check("float[6] x", Ints("s", "4") + Ints("e", "5") + "y = Slice(x, s, e)", "copy_window");
  Check("float[6,2] x", Ints("s", "0") + Ints("e", "3") + "y = Slice(x, s, e)", "download");
  Check("float[3,1] x", Ints("s", "2,3,5") + "y = Expand(x, s)", "copy_window");
  Check("float[3,2] x", Ints("r", "2,3") + "t = Transpose(x) y = Tile(t, r)", "copy_window");
  Check("float[2,8,3,2] x", "y = DepthToSpace <blocksize = 2, mode = \"CRD\"> (x)", "copy_window");
  Check("float[2,3,4,6] x", "y = SpaceToDepth <blocksize = 2> (x)", "copy_window");
}

TEST_CASE("tensors are joined and split in any layout", "[copies]") {
  Check("float[2,3,4] a, float[2,0,4] b, float[2,5,4] const_c", "y = Concat <axis = 1> (a, b, const_c, a)",
        "copy_runs");
  Check("float[4,3] a, float[3,2] b", "t = Transpose(a) y = Concat <axis = 1> (t, b)", "copy_runs");
  Check("float[3,7] x", Ints("s", "2,0,5") + "a, b, c = Split <axis = 1> (x, s) y = Concat <axis = 1> (c, a)",
        "copy_runs");
}

TEST_CASE("each mode of Pad, in two and three dimensions", "[copies]") {
  for (const char* mode : {"constant", "reflect", "edge", "wrap"}) {
    const std::string pad = absl::Substitute("y = Pad <mode = \"$0\"> (x, p, v)", mode);
    Check("float[1,2,4,5] x, float v", Ints("p", "0,0,3,-1,0,0,1,2") + pad, "pad");
    Check("float[2,3,3,2,2] t, float v",
          "x = Transpose <perm = [0,4,1,2,3]> (t) " + Ints("p", "0,0,1,2,1,0,0,-1,1,0") + pad, "pad");
  }
  Check("float[3] x", Ints("p", "2,1") + "y = Pad(x, p)", "pad");
}

}  // namespace
}  // namespace graphopt::testing
