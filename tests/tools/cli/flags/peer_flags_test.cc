// The flags of onnxsim 0.8 and onnxslim 0.1.
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "graphopt/ir/model.h"
#include "tests/tools/cli/shell.h"

namespace graphopt::testing {
namespace {

constexpr std::string_view kForPeers = R"(
  g (float[n,1,4,4] x) => (float[n,2,4,4] y, float[n,2,4,4] z) <float[2,1,1,1] w = {1, 2}, float[2] p = {0.5, 1.5}> {
    v = Neg(w)
    c = Conv(x, v)
    b = BatchNormalization(c, p, p, p, p)
    i = Identity(b)
    y = Relu(i)
    z = Tanh(y)
  })";

TEST_CASE("the flags of onnxsim and onnxslim work", "[peers]") {
  const Shell shell;
  shell.WriteModel("m.onnx", kForPeers);
  shell.WriteModel("fill.onnx", R"(g (int64[1] i) => (float[1] y) <float a = {0}, float b = {600}, float c = {1}> {
                                     r = Range(a, b, c)  y = Gather(r, i) })");
  shell.Check({
      {"m.onnx a.onnx 3", 0, {"compared on", "BatchNormalization 1 0", "Identity 1 0", "Neg 1 0"}},
      {"m.onnx a.onnx 0", 0, {"!compared on"}},
      {"m.onnx a.onnx 1 --overwrite-input-shape 6,1,4,4", 0, {"float[6,1,4,4]"}},
      {"m.onnx a.onnx --input-shapes x:8,1,4,4 --model-check", 0, {"float[8,1,4,4]"}},
      {"m.onnx a.onnx --model-check --model-check-inputs x:7,1,4,4", 0, {"float[7,1,4,4]"}},
      {"m.onnx a.onnx --model-check --model-check-inputs x:none.npy", 1, {"\"none.npy\""}},
      {"m.onnx a.onnx 1 --input-data-path x:none.npy", 1, {"\"none.npy\""}},
      {"m.onnx a.onnx --unused-output z", 0, {"!Tanh 1 1"}},
      {"m.onnx a.onnx --verbose", 0, {"pass runs rewrites ms"}},
      {"m.onnx a.onnx --graph-diff", 0, {"+++ after simplify"}},
      {"m.onnx a.onnx --target-opset latest"},
      {"--inspect m.onnx a.onnx", 0, {"\"m.onnx\"\nopset 18", absl::StrCat("\"a.onnx\"\nopset ", kLatestOpset)}},
      {"m.onnx --inspect", 0, {"FLOPs"}},
      {"-v", 0, {"graph-opt 0."}},
      {"fill.onnx a.onnx --no-large-tensor", 0, {"Range 1 1"}},
      {"fill.onnx a.onnx --no-large-tensor --model-check", 0, {"Range 1 1"}},
      {"fill.onnx a.onnx --no-large-tensor 3KB", 0, {"Range 1 0"}},
      {"fill.onnx a.onnx --size-threshold 2000", 0, {"Range 1 1"}},
      {"fill.onnx a.onnx --save-as-external-data", 0, {"Range 1 0"}},
      {"fill.onnx b.onnx --external-data-threshold 1KB"},
      {"fill.onnx c.onnx --external-data-threshold 1MB"},
  });
  CHECK(shell.Has("a.onnx.data"));
  CHECK(shell.Has("b.onnx.data"));
  CHECK_FALSE(shell.Has("c.onnx.data"));
}

TEST_CASE("the peers' names of rewrites skip ours", "[peers]") {
  const Shell shell;
  shell.WriteModel("m.onnx", kForPeers);
  shell.Check({
      {"m.onnx a.onnx --skip-fuse-bn", 0, {"BatchNormalization 1 1", "Neg 1 0"}},
      {"m.onnx a.onnx --skip-constant-folding", 0, {"Neg 1 1", "Identity 1 0"}},
      {"m.onnx a.onnx --initializers-as-non-constants", 0, {"BatchNormalization 1 1", "Neg 1 1"}},
      {"m.onnx a.onnx --skip-optimization", 0, {"BatchNormalization 1 1", "Identity 1 1", "Neg 1 0"}},
      {"m.onnx a.onnx --skip-optimization fuse_bn_into_conv eliminate_deadend",
       0,
       {"BatchNormalization 1 1", "Identity 1 0"}},
      {"m.onnx a.onnx --skip-optimizations graph_fusion", 0, {"BatchNormalization 1 1", "Identity 1 0"}},
      {"m.onnx a.onnx --skip-optimizations dead_node_elimination constant_folding", 0, {"Identity 1 1", "Neg 1 1"}},
      {"m.onnx a.onnx --skip-fusion-patterns FusionGemm FusionConvBN", 0, {"BatchNormalization 1 1"}},
  });
  // A counterpart that no longer exists would be refused.
  const Outcome all = shell.Run(
      "m.onnx --skip-optimizer constant_folding weight_tying eliminate_deadend eliminate_identity eliminate_nop_cast "
      "eliminate_nop_dropout eliminate_nop_pad eliminate_nop_flatten eliminate_nop_transpose eliminate_nop_concat "
      "eliminate_nop_with_unit eliminate_consecutive_idempotent_ops eliminate_if_with_const_cond eliminate_shape_op "
      "rewrite_where fuse_transpose_into_gemm fuse_pad_into_pool EliminationConcat EliminationReshape "
      "EliminationReshapeAs EliminationSlice EliminationTranspose EliminationTransposeViewTranspose "
      "EliminationUnsqueeze EliminationTransposeAsReshape FusionConcatReshape FusionConvAdd FusionConvTransposeAdd "
      "FusionConvBN FusionConvTransposeBN FusionConvMul FusionConvTransposeMul FusionGemm FusionGemmMul FusionGemmAdd "
      "FusionPadConv FusionReduce FusionGelu");
  CHECK(all.status == 0);
  CHECK(all.error.empty());
}

TEST_CASE("onnxslim's types convert a model or its interface", "[peers]") {
  const Shell shell;
  shell.WriteModel("m.onnx", kForPeers);
  shell.Check({
      {"m.onnx half.onnx --dtype fp16 --model-check"},
      {"inspect half.onnx", 0, {"x float16[", "z float16["}},
      {"half.onnx wide.onnx --dtype fp32 --model-check", 0, {"compared on"}},
      {"inspect wide.onnx", 0, {"x float[", "z float[", "!float16", "!Cast"}},
      {"diff m.onnx wide.onnx --no-run", 0, {"!interface"}},
      {"m.onnx a.onnx --dtype int8", 2, {"fp16 or fp32"}},
      {"m.onnx a.onnx --inputs c:fp16 --outputs y:int32 z"},
      {"inspect a.onnx", 0, {"c float16[", "y int32[", "z float[", "Cast 2"}},
      {"m.onnx --outputs y:fp64", 1, {"\"y:fp64\""}},
  });
}

TEST_CASE("a flag of the peers that has no meaning here says so", "[peers]") {
  const Shell shell;
  shell.WriteModel("m.onnx", kForPeers);
  shell.Check({{"m.onnx plain.onnx"}});
  for (const std::string_view flags : absl::StrSplit(
           "--no-shape-infer;--skip-shape-inference;--enable-fuse-bn;--dynamic-input-shape;--include-subgraph;"
           "--inline-functions;--mutable-initializer;--skip-schema-import;--custom-lib a.so;--check-rtol 1e-3;"
           "--check-atol 0.1;--input-fill ones;--certify;--no-certify;--enable-onnxruntime-optimization;--cuda;"
           "--providers CUDAExecutionProvider CPUExecutionProvider;--ort-profile;--ort-profile prefix;"
           "--merge-ort-profile;--profile;--profile trace.json;--node-reduction-plot;"
           "--enable-optimization neg_to_mul pow2_to_mul;--skip-optimization fuse_qkv",
           ';')) {
    INFO(flags);
    const Outcome outcome = shell.Run(absl::StrCat("m.onnx a.onnx ", flags));
    CHECK(outcome.status == 0);
    CHECK(absl::StrContains(outcome.error, "has no effect here: "));
    CHECK(shell.Read("a.onnx") == shell.Read("plain.onnx"));
  }
  CHECK(absl::StrContains(shell.Run("m.onnx --inspect --dump-to-disk").error, "--dump-to-disk has no effect"));
}

}  // namespace
}  // namespace graphopt::testing
