// Pooling, Resize and the normalizations of images.
#include "absl/strings/substitute.h"
#include "tests/backends/opencl/harness.h"

namespace graphopt::testing {
namespace {

// The shape of the images, that of the result, and the attributes.
struct Window {
  std::string_view images;
  std::string_view pooled;
  std::string_view attributes;
};

constexpr Window kWindows[] = {
    {"2,19,7,6", "2,19,4,3", "kernel_shape=[3,3],strides=[2,2],pads=[1,1,1,1]"},
    {"1,5,5,7", "1,5,2,3", "kernel_shape=[2,2],strides=[2,2]"},
    {"1,3,6,8", "1,3,4,3", "kernel_shape=[3,2],strides=[2,3],dilations=[1,2],pads=[1,0,1,0],ceil_mode=1"},
    {"2,1,11", "2,1,4", "kernel_shape=[4],strides=[3],auto_pad=\"SAME_LOWER\""},
    {"1,2,4,5,3", "1,2,3,3,3", "kernel_shape=[2,2,2],dilations=[1,2,1],pads=[0,0,1,0,0,0]"},
};

TEST_CASE("OpenCL pools windows of one to three axes", "[opencl][pooling]") {
  for (const auto& [images, pooled, attributes] : kWindows) {
    for (const std::string_view op : {"MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1,", "LpPool<p=3,"}) {
      CheckOpenCl(absl::Substitute("g (float[$0] x) => (float[$1] y) { y = $2$3>(x) }", images, pooled, op, attributes),
                  {"pool"}, op == "MaxPool<" ? kGpuAndCpu : std::vector{Shaped::kLikeGpu});
    }
    CheckOpenCl(absl::Substitute("g (float[$0] x) => (float[$1] y, int64[$1] i) { y, i = MaxPool<$2>(x) }", images,
                                 pooled, attributes),
                {.implementation = "pool", .tolerance = 0, .has_special_inputs = true});
  }
}

TEST_CASE("OpenCL sends the gradient of a pooling back to each window", "[opencl][pooling]") {
  for (const auto& [images, pooled, attributes] : kWindows) {
    for (const std::string_view op : {"MaxPoolGrad<", "AveragePoolGrad<", "AveragePoolGrad<count_include_pad=1,"}) {
      // Rounding makes ties.
      CheckOpenCl(WithOwnOps(absl::Substitute(
                      "g (float[$0] x, float[$1] dy) => (float[$0] dx) { t = Round(x) dx = graphopt.$2$3>(dy, t) }",
                      images, pooled, op, attributes)),
                  {"pool_grad"}, op == "MaxPoolGrad<" ? kGpuAndCpu : std::vector{Shaped::kLikeGpu});
    }
  }
}

TEST_CASE("OpenCL resizes in every mode", "[opencl][resize]") {
  const auto check = [](std::string_view attributes, std::string_view scales, std::string_view first = "Identity") {
    CheckOpenCl(absl::Substitute(R"(g (float[2,5,6,7] x) => (float[?,?,?,?] y) {
                                      region = Constant<value=float[8] {0,0,-0.3,0.2,1,1,0.9,1.4}>()
                                      scales = Constant<value=float[4] {$1}>()
                                      t = $2(x) y = Resize<$0>(t, region, scales) })",
                                 attributes, scales, first),
                {"resize"}, kGpuAndCpu);
  };
  check(R"(mode="nearest")", "1,1,2,3");
  check(R"(mode="linear")", "1,1,1.5,0.6", "Transpose<perm=[0,3,1,2]>");
  check(R"(mode="linear",coordinate_transformation_mode="align_corners")", "1,1.4,0.5,2");
  check(R"(mode="linear",antialias=1)", "1,1,0.4,1");
  check(R"(mode="cubic",exclude_outside=1)", "1.5,1,1,1.3");
  check(R"(mode="linear",coordinate_transformation_mode="tf_crop_and_resize",extrapolation_value=9.0)", "1,1,2,2");
}

TEST_CASE("OpenCL normalizes groups of channels", "[opencl][normalization]") {
  const auto check = [](std::string_view op, std::string_view shape, int channels) {
    CheckOpenCl(absl::Substitute(R"(g (float[$1] x, float[$2] const_scale, float[$2] const_bias) => (float[$1] y) {
                                      far = Constant<value=float {300}>()
                                      t = Add(x, far) y = $0(t, const_scale, const_bias) })",
                                 op, shape, channels),
                {.implementation = "normalize_groups", .tolerance = 3e-4}, kGpuAndCpu);
  };
  check("InstanceNormalization", "2,19,5,7", 19);
  check("InstanceNormalization", "1,3,291", 3);
  check("GroupNormalization<num_groups=2>", "2,18,7,5", 18);
  check("GroupNormalization<num_groups=3>", "2,12", 12);
}

TEST_CASE("OpenCL runs BatchNormalization and LRN", "[opencl][normalization]") {
  CheckOpenCl(R"(g (float[2,5,3,3] x, float[5] const_s, float[5] const_b, float[5] const_m, float[5] positive_v)
                   => (float[2,5,3,3] y) { y = BatchNormalization(x, const_s, const_b, const_m, positive_v) })",
              {"elementwise"});
  for (const int size : {3, 4}) {
    CheckOpenCl(absl::Substitute("g (float[2,5,3,3] x) => (float[2,5,3,3] y) { y = LRN<size=$0,alpha=0.5>(x) }", size),
                {"local_response"});
  }
}

}  // namespace
}  // namespace graphopt::testing
