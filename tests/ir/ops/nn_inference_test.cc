// The types that the neural-network ops infer from symbolic operands, and the operands that they refuse.
#include "graphopt/ir/ops/convolution.h"
#include "graphopt/ir/ops/recurrent.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

// `nodes` define y from `inputs`.
struct Case {
  std::string_view inputs;
  std::string_view nodes;
  std::string_view expected;

  absl::StatusOr<Model> Parsed() const { return TryParse(absl::StrCat("g (", inputs, ") => (y) { ", nodes, " }")); }
};

constexpr std::string_view kImage = "float[n,4,h,w] x, float[6,4,3,3] k, float[4,3,3,3] t, float[4] p";
constexpr std::string_view kSequence = "float[s,n,5] x, float[2,12,5] w, float[2,12,3] r";

TEST_CASE("neural-network ops infer dims as expressions", "[nn-ops]") {
  const Case cases[] = {
      {kImage, "y = Conv<pads = [1,0,1,0]>(x, k)", "float[n,6,h,w-2]"},
      {kImage, "y = Conv<pads = [1,1,1,1], strides = [2,1], dilations = [1,2]>(x, k)",
       "float[n,6,floordiv(h+1,2),w-2]"},
      {kImage, R"(y = Conv<auto_pad = "SAME_UPPER", strides = [1,3]>(x, k))", "float[n,6,h,floordiv(w+2,3)]"},
      {"float[n,4,h] x, float[m,4,e] k", "y = Conv(x, k)", "float[n,m,-e+h+1]"},
      {kImage, "y = ConvTranspose<group = 2, strides = [2,2], pads = [1,1,1,1], output_padding = [1,0]>(x, t)",
       "float[n,6,2*h,2*w-1]"},
      {kImage, R"(y = ConvTranspose<auto_pad = "SAME_LOWER", strides = [2,3]>(x, t))", "float[n,3,2*h,3*w]"},
      {kImage, "y = ConvTranspose<output_shape = [7,9]>(x, t)", "float[n,3,7,9]"},
      {kImage, "m, y = MaxPool<kernel_shape = [2,1], strides = [2,1], ceil_mode = 1>(x)",
       "int64[n,4,floordiv(h+1,2),w]"},
      {kImage, "y = AveragePool<kernel_shape = [2,1], strides = [2,1], pads = [1,0,1,0], ceil_mode = 1>(x)",
       "float[n,4,floordiv(h,2)+1,w]"},
      {kImage, "y = GlobalMaxPool(x)", "float[n,4,1,1]"},
      {kImage, R"(s = Constant<value = float[2] {2,0.5}>()  y = Resize<axes = [-2,-1]>(x, "", s))",
       "float[n,4,2*h,floordiv(w,2)]"},
      {kImage, R"(s = Constant<value = float[4] {1,1,1,0.7}>()  y = Resize(x, "", s))", "float[n,4,h,?]"},
      {kImage, R"(s = Shape<start = 2>(x)  y = Resize<axes = [3,2]>(k, "", "", s))", "float[6,4,w,h]"},
      {kImage, "a, y = LayerNormalization<axis = -2>(x, x)", "float[n,4,1,1]"},
      {kImage, "a, b, y = BatchNormalization<training_mode = 1>(x, p, p, p, p)", "float[4]"},
      {"float[a,1,m,k] x, float[b,k,n] w", "y = MatMul(x, w)", "float[a,b,m,n]"},
      {"float[k] x, float[b,k,n] w", "y = MatMul(x, w)", "float[b,n]"},
      {"float[k,m] x, float[n,k] w", "y = Gemm<transA = 1, transB = 1>(x, w)", "float[m,n]"},
      {"float[b,q,d] x, float[1,k,d] w", R"(y = Einsum<equation = "...qd, ...Kd">(x, w))", "float[b,k,q]"},
      {"float[b,s,32] q, float[b,t,16] k, float[b,t,6] v", "y = Attention<q_num_heads = 4, kv_num_heads = 2>(q, k, v)",
       "float[b,s,12]"},
      {"float[b,2,s,8] q, float[b,2,p,8] c", R"(o, y, z = Attention(q, q, q, "", c, c))", "float[b,2,p+s,8]"},
      {kSequence, R"(y = LSTM<direction = "bidirectional">(x, w, r))", "float[s,2,n,3]"},
      {kSequence, R"(a, y = LSTM<direction = "bidirectional", layout = 1>(x, w, r))", "float[s,2,3]"},
      {"float[n,5] x, float[n,3] s", "y = QuantizeLinear<block_size = 2, output_dtype = 22>(x, s)", "int4[n,5]"},
      {"float[n,l,1] x", "y = DFT<onesided = 1>(x)", "float[n,floordiv(l,2)+1,2]"},
  };
  for (const Case& one : cases) {
    INFO(one.nodes);
    CHECK(ValueOf(one.Parsed()).graph->outputs()[0]->type().ToString() == one.expected);
  }
}

TEST_CASE("neural-network ops refuse operands that do not fit", "[nn-ops]") {
  const Case cases[] = {
      {kImage, "y = Conv(x, t)", "the image has 4 channels, but the weights are for 3"},
      {kImage, "y = Conv<group = 0>(x, k)", "cannot form 0 groups"},
      {kImage, "y = Conv<group = 4>(x, k)", "cannot form 4 groups"},
      {kImage, "y = Conv<strides = [1,0]>(x, k)", "strides [1,0] must be from 1"},
      {kImage, "y = Conv<dilations = [1,4611686018427387904]>(x, k)", "dilations"},
      {kImage, "y = Conv<pads = [1,1]>(x, k)", "must have 4 entries"},
      {kImage, "y = Conv<pads = [0,0,0,-1]>(x, k)", "must be from 0"},
      {kImage, "y = Conv<kernel_shape = [5,5]>(x, k)", "does not suit a kernel of [3,3]"},
      {kImage, "y = Conv(x, k, p)", "the bias must have shape [6]"},
      {kImage, "y = Conv(x, p)", "the weights must have rank 4"},
      {kImage, "y = Conv(p, p)", "rank 3 or more"},
      {kImage, "y = ConvTranspose(x, k)", "the weights are for 6"},
      {kImage, "y = ConvTranspose<group = 3>(x, t)", "cannot form 3 groups"},
      {kImage, "y = ConvTranspose<output_shape = [5]>(x, t)", "must have 2 entries"},
      {kImage, "y = MaxPool<kernel_shape = [2]>(x)", "does not suit the spatial sizes"},
      {kImage, "y = AveragePool<kernel_shape = [0,1]>(x)", "must be from 1"},
      {kImage, "y = MaxPool<kernel_shape = [9,9]>(k)", "does not fit"},
      {kImage, "y = GlobalAveragePool(p)", "rank 2 or more"},
      {kImage, "y = MatMul(k, p)", "cannot be multiplied"},
      {"float[2,3] x, float[3,4] w", "y = Gemm(x, w, x)", "cannot be broadcast to [2,4]"},
      {kImage, "y = BatchNormalization(t, p, p, p, p)", "the scale must have shape [3]"},
      {kImage, "y = GroupNormalization<num_groups = 3>(x, p, p)", "4 channels cannot form 3 groups"},
      {kImage, "y = LayerNormalization(k, p)", "cannot be broadcast"},
      {kImage, "y = Softmax<axis = 4>(x)", "axis 4 is out of range"},
      {kImage, "y = LRN<size = 0>(x)", "size must be positive"},
      {kImage, "y = Resize(x)", "needs scales"},
      {kImage, R"(y = Resize<axes = [0,1]>(x, "", p))", "the scales must have shape [2]"},
      {kImage, R"(s = Constant<value = float[1] {-1}>()  y = Resize(p, "", s))", "cannot be resized by -1"},
      {kImage, R"(y = Resize<coordinate_transformation_mode = "tf_crop_and_resize">(x, p, p))", "must have shape [8]"},
      {kImage, "y = QuantizeLinear(t, p)", "the scale must have shape [3]"},
      {"uint8[2,3] x, uint8[3,4] w, uint8[3] z", R"(y = MatMulInteger(x, w, "", z))", "cannot be broadcast"},
      {kSequence, "y = LSTM(x, w, r)", "the weights must have shape [1,12,5]"},
      {kSequence, R"(y = LSTM<direction = "bidirectional", activations = ["Tanh"]>(x, w, r))", "needs 6 activations"},
      {kSequence, R"(y = RNN<activations = ["Sine"]>(x, w, r))", "is no activation"},
      {kImage, "y = Attention(k, t, t)", "do not fit together"},
      {kSequence, "y = Attention(x, x, x)", "needs a number of heads"},
      {kImage, "y = RotaryEmbedding(k, k, k)", "cannot be rotated in pairs"},
      {kImage, R"(y = Einsum<equation = "ab,c">(k, p))", "does not label the axes"},
      {kImage, R"(y = Einsum<equation = "a->b">(p))", "no operand has"},
      {kImage, "y = GridSample(x, k)", "the grid must have shape"},
      {kImage, "y = DeformConv(x, k, t)", "the offsets must have shape"},
      {kImage, "y = DFT(k)", "size 1 or 2"},
  };
  for (const Case& one : cases) {
    INFO(one.nodes);
    CheckFails(one.Parsed().status(), one.expected);
  }
}

TEST_CASE("a window's defaults are filled in and its pads resolved", "[nn-ops]") {
  const auto last_op = [](std::string_view inputs, std::string_view nodes) {
    return ValueOf(Case{inputs, nodes}.Parsed()).graph->last()->op();
  };
  CHECK(last_op(kImage, R"(y = Conv<auto_pad = "VALID">(x, k))").As<ops::Conv>()->window ==
        ops::Windowing{ops::AutoPad::kNotSet, {3, 3}, {1, 1}, {1, 1}, {0, 0, 0, 0}});

  const Operator same = last_op(kImage, R"(y = Conv<auto_pad = "SAME_LOWER", strides = [2,2]>(x, k))");
  CHECK(same.As<ops::Conv>()->window.pads.empty());
  CHECK(same.As<ops::Conv>()->window.ResolvePads({4, 5}) == Sizes{1, 1, 0, 1});

  const Operator transposed = last_op(kImage, "y = ConvTranspose<strides = [2,2], output_shape = [6,8]>(x, t)");
  CHECK(transposed.As<ops::ConvTranspose>()->ResolvePads({3, 3}) == Sizes{1, 0, 0, -1});

  const Operator rnn = last_op("float[s,n,5] x, float[1,3,5] w, float[1,3,3] r", "y = RNN(x, w, r)");
  CHECK(rnn.As<ops::RNN>()->recurrence.hidden_size == 3);
  CHECK(rnn.As<ops::RNN>()->recurrence.activations.empty());
}

}  // namespace
}  // namespace graphopt::testing
