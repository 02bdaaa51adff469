// Moves between opsets that ONNX's own cases can judge, and those of ops that ONNX does not define.
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/passes/surgery.h"
#include "ir/onnx/encoding/data_set.h"
#include "passes/checking/compare.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

absl::StatusOr<Model> Moved(Model model, int opset) {
  ABSL_RETURN_IF_ERROR(SetOpset(model, opset));
  ABSL_ASSIGN_OR_RETURN(std::string bytes, ModelToBytes(model));
  return ModelFromBytes(std::move(bytes));
}

struct Move {
  std::string_view test;
  int opset;
  // Empty if that is up to a decomposition.
  std::string_view ops;
};

constexpr Move kMoves[] = {
    {"celu", 11, "Div Elu Mul"},
    {"celu_float16", 18},
    {"expm1_small_inputs_float32", 9, "Mul Tanh Exp Add Mul"},
    {"expm1_special_values_float64", 13},
    {"gathernd_selected_kv_int32_indices", 13, "Cast GatherND"},
    {"geglu_tanh", 20, "Gelu Mul"},
    {"gemm_all_attributes", 13, "Gemm"},
    {"gemm_high_rank_transpose", 28},
    {"gemm_linear_vector_bias", 13},
    {"groupedmatmul_transB_with_bias", 18},
    {"hammingwindow", 28},
    {"hammingwindow_v17_periodic_0", 29, "HammingWindow"},
    {"linear_attention_compact_value_heads_factor_2", 27},
    {"log1p_small_inputs_float32", 9},
    {"log1p_special_values_float32", 13},
    {"logcumsumexp_special_values", 18},
    {"mish", 17, "Softplus Tanh Mul"},
    {"mod_float32_mixed_sign_fmod_0", 13},
    {"mod_float_edge_cases_fmod_0_float32", 27},
    {"mvn_epsilon", 18},
    {"pack_ternary", 18},
    {"scatter_elements_mean", 18},
    {"scatternd_batched_token_add_int32_indices", 18, "Cast ScatterND"},
    {"scatternd_mean_integer", 28},
    {"spacetodepth_crd_mode_example", 27},
    {"spacetodepth_dcr_mode_example", 13, "SpaceToDepth"},
    {"swiglu_alpha", 17},
    {"unpack_uint32_axis", 18},
};

TEST_CASE("what is new in opsets 28 and 29 keeps its results in another", "[surgery][opsets]") {
  for (const Move& move : kMoves) {
    INFO(move.test << " to opset " << move.opset);
    const std::filesystem::path folder = OnnxTestData() / "node" / absl::StrCat("test_", move.test);
    const Model model = ValueOf(Moved(ValueOf(LoadModel(folder / "model.onnx")), move.opset));
    if (!move.ops.empty()) CHECK(OpNames(*model.graph) == move.ops);
    const std::filesystem::path data = FindDataSets(folder).at(0);
    const std::vector<Datum> actual =
        ValueOf(Interpret(*model.graph, ValueOf(OrderInputs(model, ValueOf(ReadInputFiles(data, model))))));
    const std::vector<Datum> expected = ValueOf(ReadOutputFiles(data, model));
    // So tight that exp(x) - 1 would not pass for Expm1.
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string mismatch = Compare(actual.at(i), expected[i], {1e-3, 1e-30}).mismatch;
      INFO(mismatch);
      CHECK(mismatch.empty());
    }
  }
}

TEST_CASE("an op is not relabelled as a version that means something else", "[surgery][opsets]") {
  const auto ops_after = [](std::string_view nodes, int from, int to) {
    const std::string text = absl::StrCat("g (float[2,2,2,2] x, float[2,2] w, int64[2] k) => (y) {", nodes, "}");
    return OpNames(*ValueOf(Moved(Parse(text, from), to)).graph);
  };
  CHECK(ops_after("y = Gemm(x, w)", 29, 28).find("Gemm") == std::string::npos);
  CHECK(ops_after("y = Mod(x, w)", 28, 27).find("Where") != std::string::npos);
  CHECK(ops_after("y = MeanVarianceNormalization(x)", 13, 29) == "MeanVarianceNormalization");
  CHECK(ops_after("y = ReduceLogSum(k)", 18, 28) == "Cast ReduceLogSum Cast");
  const Model plain = Parse("g (seq(float[2]) s) => (y) { y = OptionalGetElement(s) }");
  CheckFails(Moved(plain.Clone(), 17).status(), "only optionals");
}

TEST_CASE("an op that ONNX did not define moves only where it means the same", "[surgery][opsets]") {
  const auto moved = [](std::string_view nodes, int from, int to) {
    return Moved(Parse(absl::StrCat("g (float16[1,2] x, float[2] s) => (y) {", nodes, "}"), from), to);
  };
  CheckFails(moved("y = ImageScaler<scale = 2.0>(x)", 8, 13).status(), "removed in opset 10");
  CheckFails(moved("y = Gelu(x)", 14, 20).status(), "not ONNX's op of that name");
  RequireOk(moved("y = SimplifiedLayerNormalization(x, s)", 14, 29).status());

  const Model model = ValueOf(moved("y = LayerNormalization<epsilon = 3.0>(x, s)", 14, 17));
  const std::vector<Datum> inputs = {Tensor::FromDoubles(DType::kFloat16, {1, 2}, {1, 3}),
                                     Tensor::Of<float>({2}, {1, 3})};
  CHECK(std::get<Tensor>(ValueOf(Interpret(*model.graph, inputs))[0]) == Tensor::Of<float>({1, 2}, {-0.5, 1.5}));
}

TEST_CASE("a node without operands is folded for an opset that lacks it", "[opset]") {
  const Model model = ValueOf(Moved(Parse("g () => (bool y) { y = OptionalHasElement() }", 18), 13));
  CHECK(std::get<Tensor>(ValueOf(Interpret(*model.graph, {}))[0]) == Tensor::FromInts(DType::kBool, {}, {0}));
}

}  // namespace
}  // namespace graphopt::testing
