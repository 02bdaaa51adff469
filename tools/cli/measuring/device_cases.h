// What check-device tries: each family of the OpenCL backend's kernels, at sizes that fill a GPU.
#pragma once

#include <string_view>

namespace graphopt::cli {

struct DeviceCase {
  std::string_view name;
  // For ProbeModel.
  std::string_view graph;
};

inline constexpr DeviceCase kDeviceCases[] = {
    {"product, 1024 x 768 x 3072",
     "g (float[1024,768] x, float[768,3072] const_w, float[3072] const_b) => (y) {"
     " p = MatMul(x, const_w) s = Add(p, const_b) y = Gelu(s) }"},
    {"product of one row, float16 weights",
     "g (float[1,2048] x, float16[2048,2048] const_w) => (y) { w = Cast<to=1>(const_w) y = MatMul(x, w) }"},
    {"product of one row, 4-bit weights",
     "g (float[1,2048] x, int4[2048,2048] const_w, float[64,2048] positive_s) => (y) {"
     " w = DequantizeLinear<axis=0,block_size=32>(const_w, positive_s) y = MatMul(x, w) }"},
    {"70,000 small products", "g (float[70000,3,4] a, float[70000,4,2] b) => (y) { y = MatMul(a, b) }"},
    {"3x3 convolution",
     "g (float[4,128,56,56] x, float[128,128,3,3] const_w) => (y) { c = Conv<pads=[1,1,1,1]>(x, const_w) y = Relu(c) "
     "}"},
    {"depthwise convolution",
     "g (float[4,144,56,56] x, float[144,1,3,3] const_w) => (y) { y = Conv<group=144,pads=[1,1,1,1]>(x, const_w) }"},
    {"transposed convolution",
     "g (float[2,64,56,56] x, float[64,32,4,4] const_w) => (y) { y = ConvTranspose<strides=[2,2]>(x, const_w) }"},
    {"causal attention",
     "g (float[1,12,512,64] q, float[1,4,512,64] k, float[1,4,512,64] v) => (y) { y = Attention<is_causal=1>(q, k, v) "
     "}"},
    {"softmax", "g (float[2048,2000] x) => (y) { y = Softmax(x) }"},
    {"layer norm", "g (float[4096,768] x, float[768] const_s) => (y) { y = LayerNormalization(x, const_s) }"},
    {"instance norm",
     "g (float[4,64,112,112] x, float[64] const_s, float[64] const_b) => (y) {"
     " y = InstanceNormalization(x, const_s, const_b) }"},
    {"elementwise", "g (float[2048,2048] a, float[2048] b) => (y) { s = Sigmoid(a) m = Mul(a, s) y = Add(m, b) }"},
    {"sum, and ArgMax",
     "g (float[128,64,512] x) => (y, z) { a = Constant<value_ints=[0,2]>() y = ReduceSum(x, a) z = ArgMax<axis=2>(x) "
     "}"},
    {"running sum of a long line", "g (float[1000000] x) => (y) { a = Constant<value_int=0>() y = CumSum(x, a) }"},
    {"pooling and resizing",
     "g (float[4,64,112,112] x) => (y) { p = MaxPool<kernel_shape=[3,3],strides=[2,2]>(x)"
     " s = Constant<value_floats=[1.0,1.0,2.0,2.0]>() y = Resize<mode=\"linear\">(p, , s) }"},
    {"gather and scatter",
     "g (float[5000,256] t, int64[4096,1] i) => (y) { r = GatherND(t, i) y = ScatterND<reduction=\"add\">(t, i, r) }"},
    {"transpose and pad",
     "g (float[64,256,256] x) => (y) { t = Transpose<perm=[2,0,1]>(x) p = Constant<value_ints=[0,1,2,0,1,2]>()"
     " y = Pad<mode=\"reflect\">(t, p) }"},
};

}  // namespace graphopt::cli
