// What ONNX's backend tests cover thinly or not at all of the neural-network ops' results.
#include "graphopt/ir/builder.h"
#include "graphopt/ir/interpreter.h"
#include "passes/checking/compare.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

Model Define(std::string_view inputs, std::string_view nodes, int opset = kLatestOpset) {
  return Parse(absl::StrCat("g (", inputs, ") => (y) { ", nodes, " }"), opset);
}

// Element i of input k is (p - 5) / 4, or 23 * p for an integer, with p = (7 * i + 3 * k) % 11.
absl::StatusOr<Tensor> Run(const Model& model) {
  std::vector<Datum> inputs;
  for (const Value* input : model.graph->inputs()) {
    const Type& type = input->type();
    std::vector<double> values(Product(type.dims()).value());
    for (int i = 0; double& value : values) {
      const double p = (7 * i++ + 3 * input->index()) % 11;
      value = IsFloat(type.dtype) ? (p - 5) / 4 : 23 * p;
    }
    inputs.emplace_back(Tensor::FromDoubles(type.dtype, type.sizes(), values));
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> outputs, Interpret(*model.graph, inputs));
  return std::get<Tensor>(outputs[0]);
}

void CheckClose(const Tensor& actual, const Tensor& expected) {
  const std::string mismatch = Compare(actual, expected, {.relative = 1e-5, .absolute = 1e-5}).mismatch;
  INFO(mismatch);
  CHECK(mismatch.empty());
}

struct Known {
  int opset;
  std::string_view inputs;
  std::string_view nodes;
  Sizes sizes;
  std::vector<double> values;

  void Check() const {
    INFO(nodes);
    const Tensor actual = ValueOf(Run(Define(inputs, nodes, opset)));
    CheckClose(actual, Tensor::FromDoubles(actual.dtype(), sizes, values));
  }
};

TEST_CASE("where ONNX's text differs or is silent, ops give what ONNX Runtime gives", "[nn-ops]") {
  const Known cases[] = {
      {18, "float[1,2,2] x", "y = AveragePool<kernel_shape = [3], strides = [3]>(x)", {1, 2, 1}, {-0.375, 0.375}},
      {17,
       "float[1,1,2] x",
       "y = AveragePool<kernel_shape = [3], strides = [2], count_include_pad = 1>(x)",
       {1, 1, 1},
       {-0.25}},
      {19,
       "float[1,1,2] x",
       "y = AveragePool<kernel_shape = [3], strides = [2], count_include_pad = 1>(x)",
       {1, 1, 1},
       {-0.375}},
      {17,
       "float[1,2,4] x",
       "y = MaxPool<kernel_shape = [3], strides = [2], dilations = [2]>(x)",
       {1, 2, 1},
       {-0.5, 1}},
      {19,
       "float[1,1,3,3] x",
       "y = AveragePool<kernel_shape = [1280,1280], strides = [1280,1280], ceil_mode = 1, count_include_pad = 1>(x)",
       {1, 1, 1, 1},
       {-0.05555556}},
      {19,
       "float[1,1,8] x",
       R"(y = AveragePool<kernel_shape = [1], strides = [4], auto_pad = "SAME_UPPER">(x))",
       {1, 1, 2},
       {0.5, -0.75}},
      {19,
       "float[1,1,6] x",
       R"(y = MaxPool<kernel_shape = [2], dilations = [2], auto_pad = "SAME_UPPER">(x))",
       {1, 1, 5},
       {-0.5, 1.25, 0.25, 1.25, 0.25}},
      {19,
       "float[1,1,1] x",
       "y = MaxPool<kernel_shape = [2], dilations = [2], pads = [1,1]>(x)",
       {1, 1, 1},
       {-3.402823e+38}},
      {19,
       "float[1,1,12] x, float[1,1,1] w",
       R"(y = Conv<strides = [6], auto_pad = "SAME_UPPER">(x, w))",
       {1, 1, 2},
       {0.25, 0.5}},
      {19,
       "float[1,1,12] x, float[1,1,1] w",
       R"(y = Conv<strides = [6], auto_pad = "SAME_LOWER">(x, w))",
       {1, 1, 2},
       {-0.25, 0}},
      {19,
       "float[4] x",
       "s = Constant<value = int64[1] {-1}>()  "
       "e = Constant<value = int64[1] {2147483647}>()  "
       "y = Slice(x, s, e, s, s)",
       {4},
       {1.25, -0.5, 0.5, -1.25}},
      {19,
       "float[1,5] x",
       "s = Constant<value = float[2] {1,0.5}>()  "
       R"(y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, "", s))",
       {1, 2},
       {-1.25, 0.25}},
      {19,
       "float[1,3] x",
       "s = Constant<value = float[2] {1,1.2}>()  "
       R"(y = Resize<mode = "linear">(x, "", s))",
       {1, 3},
       {-1.25, 0.5, -0.5}},
      {19,
       "uint8[1,3] x",
       "s = Constant<value = int64[2] {1,7}>()  "
       R"(y = Resize<mode = "linear">(x, "", "", s))",
       {1, 7},
       {0, 23, 92, 161, 121, 82, 69}},
      {10,
       "float[3,2] x",
       "s = Constant<value = float[2] {0.5,1.1}>()  "
       "y = Resize(x, s)",
       {1, 2},
       {-1.25, -1.25}},
      {18,
       "float[1,1,2] x",
       "i = Constant<value = int64[1,1,2] {1,4}>()  "
       "s = Constant<value = int64[3] {1,1,5}>()  "
       "y = MaxUnpool<kernel_shape = [2], strides = [2]>(x, i, s)",
       {1, 1, 5},
       {0, -1.25, 0, 0, 0.5}},
      {17,
       "float[1,3] x, float[3] s",
       "h = Constant<value = float {1e30}>()  "
       "z = Mul(x, h)  "
       "y = LayerNormalization(z, s)",
       {1, 3},
       {0, 0, 0}},
  };
  for (const Known& known : cases) known.Check();
}

TEST_CASE("neural-network ops give what ONNX Runtime gives", "[nn-ops]") {
  const Known cases[] = {
      {22,
       "float[1,4,3] x, float[2,2,2] w, float[2] b",
       R"(y = Conv<group = 2, auto_pad = "SAME_LOWER", strides = [2]>(x, w, b))",
       {1, 2, 2},
       {-2.25, 0, -0.1875, -1.4375}},
      {22,
       "float[1,4,2] x, float[4,1,2] w, float[2] b",
       "y = ConvTranspose<group = 2, strides = [2], dilations = [2], pads = [1,0], output_padding = [1]>(x, w, b)",
       {1, 2, 5},
       {0.25, -0.875, 0.25, -0.0625, 0.25, -0.75, -0.75, -0.75, -0.75, -0.75}},
      {22,
       "float[1,1,3] x, float[1,1,3] w",
       R"(y = ConvTranspose<strides = [2], auto_pad = "SAME_UPPER">(x, w))",
       {1, 1, 6},
       {0.625, -1.5625, -0.5625, 0.625, 0.375, -0.625}},
      {22,
       "float[1,1,3] x, float[1,1,3] w",
       R"(y = ConvTranspose<strides = [2], auto_pad = "SAME_LOWER">(x, w))",
       {1, 1, 6},
       {-1.5625, -0.5625, 0.625, 0.375, -0.625, -0.125}},
      {22,
       "float[1,1,3] x, float[1,1,3] w",
       "y = ConvTranspose<strides = [2], output_shape = [4]>(x, w)",
       {1, 1, 4},
       {-0.5625, 0.625, 0.375, -0.625}},
      {22,
       "float[1,1,6] x",
       "y = AveragePool<kernel_shape = [3], strides = [2], pads = [1,1], ceil_mode = 1, count_include_pad = 1>(x)",
       {1, 1, 4},
       {-0.25, 0.416667, 0.25, -0.375}},
      {22,
       "float[1,1,5] x",
       "y = MaxPool<kernel_shape = [2], strides = [2], pads = [1,1], ceil_mode = 1>(x)",
       {1, 1, 3},
       {-1.25, 0.5, 1.25}},
      {22,
       "float[1,2,3,4] x",
       R"(m, y = MaxPool<kernel_shape = [2,2], strides = [2,2], auto_pad = "SAME_LOWER", storage_order = 1>(x))",
       {1, 2, 2, 2},
       {3, 9, 5, 7, 12, 18, 16, 23}},
      {13, "float[1,2,3] x", "y = GlobalLpPool<p = 3>(x)", {1, 2, 1}, {1.30121, 1.33712}},
      {10,
       "float[1,1,4,2] x",
       "s = Constant<value = float[4] {1,1,0.6,1.5}>()  y = Resize(x, s)",
       {1, 1, 2, 3},
       {-1.25, -1.25, 0.5, 0.25, 0.25, -0.75}},
      {7,
       "float[1,1,1,3] x",
       R"(y = Upsample<mode = "linear", scales = [1.0,1.0,1.0,2.5]>(x))",
       {1, 1, 1, 7},
       {-1.25, -0.55, 0.15, 0.3, -0.1, -0.5, -0.5}},
      {11,
       "float[5] x",
       "e = Constant<value = float[0] {}>()  s = Constant<value = int64[1] {3}>()  y = "
       R"(Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "floor">(x, e, e, s))",
       {3},
       {-1.25, -0.5, 0.25}},
      {19,
       "float[10] x",
       R"(s = Constant<value = float[1] {0.7}>()  y = Resize(x, "", s))",
       {7},
       {-1.25, -0.5, 1.25, 0.25, 1, 0, 0.75}},
      {7,
       "float[2,2,2] x, float[2,2] s, float[2,2] m",
       "v = Abs(s)  y = BatchNormalization<spatial = 0>(x, s, m, m, v)",
       {2, 2, 2},
       {1.31065, 0.647537, 0.250015, -1.08252, 0.25, -0.75, 1, 0}},
      {18,
       "float[1,4,2] x, float[2] s, float[2] b",
       "y = GroupNormalization<num_groups = 2>(x, s, b)",
       {1, 4, 2},
       {0.906529, -0.0126114, 0.512611, -0.406529, -0.500003, -2.49998, 0.999978, -0.999997}},
      {22,
       "float[2,2,2] x, float[2,1,2] s",
       "y = LayerNormalization<axis = 1>(x, s)",
       {2, 2, 2},
       {0.656529, 0.656529, 0.262611, 1.64132, 0.0499994, 1.04999, 0.349996, 0.149998}},
      {22,
       "float[3,2,2] x, float[2,1,2] w, float[2,1,1] r",
       R"(n = Constant<value = int32[2] {3,2}>()  y = RNN<hidden_size = 1, direction = "bidirectional", )"
       R"(activations = ["LeakyRelu","Affine"], activation_alpha = [0.1,0.5], activation_beta = [0.2]>(x, w, r, "", n))",
       {3, 2, 2, 1},
       {1.25, 1.8125, -0.364941, -0.453125, -0.075, -0.0046875, 0.589844, 0.325, 1.41875, 0, -0.20625, 0}},
      {22,
       "float[3,2,2] x, float[1,6,2] w, float[1,6,2] r, float[1,12] b",
       R"(a, y = GRU<hidden_size = 2, direction = "reverse", linear_before_reset = 1, clip = 0.8>(x, w, r, b))",
       {1, 2, 2},
       {-0.23536, -0.575742, -0.194788, -0.477611}},
      {22,
       "float[3,2,2] x, float[1,8,2] w, float[1,8,2] r, float[1,2,2] h, float[1,6] p",
       "n = Constant<value = int32[2] {2,0}>()  a, b, y = LSTM<hidden_size = 2, input_forget = 1>(x, w, r, "
       R"("", n, h, h, p))",
       {1, 2, 2},
       {-0.0616568, -0.480085, 0, 0}},
      {22,
       "uint8[1,2,3] x, uint8[2,2,2] w, uint8[2] z",
       "s = Constant<value = float {0.02}>()  t = Constant<value = float[2] {0.01,0.005}>()  o = "
       "Constant<value = uint8 {100}>()  b = Constant<value = int32[2] {500,-500}>()  y = QLinearConv<pads = [1,0]>(x, "
       "s, o, w, t, z, s, o, b)",
       {1, 2, 3},
       {0, 195, 84, 153, 49, 94}},
      {22,
       "uint8[2,3] x, uint8[3,2] w, uint8[2] z",
       "o = Constant<value = uint8 {100}>()  y = MatMulInteger(x, w, o, z)",
       {2, 2},
       {4761, -20539, -12696, 20194}},
      {22, "float[3] x", "z = Sub(x, x)  q, y, o = DynamicQuantizeLinear(z)", {}, {1}},
      {13,
       "float[1,1,4,5] x",
       "r = Constant<value = float[1,5] {0,1,0,9,4}>()  y = MaxRoiPool<pooled_shape = [2,3], spatial_scale "
       "= 0.5>(x, r)",
       {1, 1, 2, 3},
       {1, 1.25, 0.75, 1, 1.25, 1.25}},
      {22,
       "float[1,4,2] x",
       "n = Constant<value = int64 {6}>()  y = DFT<inverse = 1>(x, n)",
       {1, 6, 2},
       {-0.0833333, 0.166667, -0.509669, 0.213916, -0.309508, -0.0665864, -0.25, -0.25, 0.267842, 0.14992, -0.365331,
        0.286085}},
  };
  for (const Known& one : cases) one.Check();
}

TEST_CASE("neural-network ops follow their definitions at the edges", "[nn-ops]") {
  const Known cases[] = {
      {22, "float[2,0] x, float[0,2] w", "y = MatMul(x, w)", {2, 2}, {0, 0, 0, 0}},
      {22, "float[1,0,2] x, float[1,0,1] w, float[1] b", "y = Conv(x, w, b)", {1, 1, 2}, {0.25, 0.25}},
      {22, "float[0,1,2] x, float[1,1,1] w", "y = ConvTranspose(x, w)", {0, 1, 2}, {}},
      {22, "float[2,0] x", "y = Softmax(x)", {2, 0}, {}},
      {22, "float[1,1] x", "z = Sub(x, x)  c = Div(z, z)  y = Gemm<beta = 0.0>(x, x, c)", {1, 1}, {1.5625}},
      {22, "uint8[2,2] x, uint8[2,1] w, uint8[2] z", "y = MatMulInteger(x, w, z)", {2, 1}, {-4232, 43907}},
      {9, "float[2] x", "d, y = Dropout(x)", {2}, {1, 1}},
      {9, "float[2,1] x, float[1] p", "a, b, c, y, e = BatchNormalization(x, p, p, p, p)", {1}, {-0.375}},
      {22,
       "float[1] x",
       "t = Constant<value_ints = [3]>()  e = Expand(x, t)  r = Constant<value_floats = [0.5,1.5]>()  "
       "u = Constant<value_ints = [5]>()  "
       R"(y = Resize<coordinate_transformation_mode = "tf_crop_and_resize", extrapolation_value = 9.0>(e, r, "", u))",
       {5},
       {-1.25, -1.25, -1.25, 9, 9}},
  };
  for (const Known& one : cases) one.Check();
}

TEST_CASE("an integer product is exact beyond the precision of a double", "[nn-ops]") {
  const Model model =
      Define("int64[1] unused", "x = Constant<value = int64[2,1] {2147483649,-3}>()  y = Gemm<transB = 1>(x, x)");
  CHECK(ValueOf(Run(model)).ToInts() == Sizes{4611686022722355201, -6442450947, -6442450947, 9});
}

TEST_CASE("a decomposition gives what its op gives", "[nn-ops]") {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"float[3,2] x, float[4,3] w, float[2,1] c",
       "y = Gemm<transA = 1, transB = 1, alpha = 0.5, beta = 2.0>(x, w, c)"},
      {"float[2,3,2,2] x, float[3] s, float[3] m", "v = Abs(s)  y = BatchNormalization<epsilon = 0.1>(x, s, m, m, v)"},
      {"float[4] x, double[1] s, double[1] m", "v = Abs(s)  y = BatchNormalization(x, s, s, m, v)"},
      {"float[2,3,4] x, float[3] s, float[3] b", "y = InstanceNormalization(x, s, b)"},
      {"float[2,4,3] x, float[4] s, float[4] b", "y = GroupNormalization<num_groups = 2>(x, s, b)"},
      {"float[2,3,4] x, float[3,4] s", "y = RMSNormalization<axis = 1>(x, s)"},
      {"float[2,3,4,5] q, float[2,1,6,5] k", R"(y = Einsum<equation = "bhqd,bhkd->bkhq">(q, k))"},
      {"float[2,3] a, float[3,4] b, float[4,5,2] c", R"(y = Einsum<equation = "ij,jk,klm->li">(a, b, c))"},
      {"int32[2,1] a, int32[2,3] b", R"(y = Einsum<equation = "ij,ij->">(a, b))"},
      {"float[2,3,4] a", R"(y = Einsum<equation = "ijk->ki">(a))"},
      // These cross the edges of the matrix product's tiles, panels and blocks.
      {"float[6,261] a, float[261,7] b", R"(y = Einsum<equation = "ij,jk">(a, b))"},
      {"float[259,2] a, float[2,261] b", R"(y = Einsum<equation = "ij,jk">(a, b))"},
  };
  for (const auto& [inputs, nodes] : cases) {
    INFO(nodes);
    const Model model = Define(inputs, nodes);
    const Tensor expected = ValueOf(Run(model));
    Builder builder(*model.graph);
    model.graph->SetOutputs(ValueOf(Decompose(*model.graph->last(), builder)));
    CheckClose(ValueOf(Run(model)), expected);
  }
}

TEST_CASE("neural-network ops refuse bad run-time values", "[nn-ops]") {
  const auto check = [](std::string_view inputs, std::string_view nodes, std::string_view message) {
    INFO(nodes);
    CheckFails(Run(Define(inputs, nodes)).status(), message);
  };
  check("float[2] x, float[1] s", R"(y = Resize(x, "", s))", "cannot be resized by -0.5");
  check("float[2] x, float r, bool t", "y = Dropout(x, r, t)", "the ratio must be in [0, 1)");
  check("float[1,1,1] x, int32[1] n", R"(y = RNN(x, x, x, "", n))", "the length 69 is not from 0 to 1");
  check("float[1,1,2] x, int64[1,1,2] i", "y = MaxUnpool<kernel_shape = [2]>(x, i)", "the position 69 is out of range");
  check("float[1,1,2,2] x, float[1,4] r, int64[1] i", "y = RoiAlign(x, r, i)", "the batch index 138 is out of range");
  check("float[1,2,3] x, int64[1] s", "y = Col2Im(x, s, s)", "the columns must have shape");
  check("int64 n, float[1,4,1] x", "y = STFT(x, n)", "the frame step must be positive");
}

}  // namespace
}  // namespace graphopt::testing
