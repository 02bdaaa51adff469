// What has been compiled no longer depends on the files that it came from.
#include "graphopt/backends/onednn.h"
#include "graphopt/backends/reference.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/lowering/trainer.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kSize = 512;

Tensor Filled(Sizes sizes, float value) {
  return Tensor::Splat(Tensor::Scalar(DType::kFloat32, value), std::move(sizes));
}

// Each is too large to be read with the graph: a weight, one that only a branch reads, and a default.
Model Load(const TemporaryFolder& folder, bool external) {
  std::string ones = "2";
  for (int64_t i = 1; i < kSize * kSize; ++i) ones += ",1";
  const Model model = Parse(absl::StrCat(R"(g (float[n,512] x, bool c, float[512,512] d) => (float y)
    <float[512,512] w = {)",
                                         ones, "}, float[512,512] d = {", ones, R"(}> {
      product = MatMul(x, w)
      other = MatMul(x, d)
      sum = If(c) <then_branch = t () => (p) <float[1,262144] v = {)",
                                         ones, R"(}> { p = ReduceSum<keepdims = 0>(v) },
                   else_branch = e () => (q) { q = ReduceSum<keepdims = 0>(x) }>
      both = Add(product, other)
      total = ReduceSum<keepdims = 0>(both)
      y = Add(total, sum)
    })"));
  RequireOk(SaveModel(model, folder / "m.onnx", {external}));
  return ValueOf(LoadModel(folder / "m.onnx"));
}

void Truncate(const TemporaryFolder& folder) {
  for (const fs::path& file : fs::directory_iterator(folder.path())) fs::resize_file(file, 0);
}

TEST_CASE("a compiled model runs on after its files are emptied, at new shapes too", "[files]") {
  for (const bool external : {false, true}) {
    for (const auto& backend : {OnednnBackend({1}), ReferenceBackend()}) {
      const TemporaryFolder folder;
      const Model model = Load(folder, external);
      const Model late = ValueOf(LoadModel(folder / "m.onnx"));
      const Executable executable = ValueOf(Executable::Compile(model, backend, {.optimize = external}));
      Truncate(folder);
      for (const int64_t batch : {1, 2}) {
        const auto outputs =
            ValueOf(executable.Run({Filled({batch, kSize}, 1), Tensor::Scalar(DType::kBool, 1), Datum()}));
        CHECK(std::get<Tensor>(outputs[0]).IntAt(0) == (2 * batch + 1) * (kSize * kSize + 1));
      }
      CheckFails(Executable::Compile(late, backend).status(), "has changed");
    }
  }
}

TEST_CASE("a trainer goes on after the model's file is emptied", "[files]") {
  Model source = Parse(R"(g (float[512,512] w, float[512,512] frozen) => (float loss, float[512,512] aside) {
    loss = ReduceSum<keepdims = 0>(w)
    aside = Neg(frozen)
  })");
  source.defaults = {{"w", Filled({kSize, kSize}, 1)}, {"frozen", Filled({kSize, kSize}, 3)}};
  const TemporaryFolder folder;
  RequireOk(SaveModel(source, folder / "m.onnx"));
  TrainOptions options;
  options.loss = "loss";
  options.trainable = {"w"};
  Trainer trainer = ValueOf(Trainer::Create(ValueOf(LoadModel(folder / "m.onnx")), OnednnBackend({1}), options));
  Truncate(folder);
  CHECK(ValueOf(trainer.Step({Datum(), Datum()})) == kSize * kSize);
  CHECK(ValueOf(ModelFromBytes(ValueOf(ModelToBytes(ValueOf(trainer.TrainedModel())))))
            .defaults.at("frozen")
            .UniformValue() == 3);
}

}  // namespace
}  // namespace graphopt::testing
