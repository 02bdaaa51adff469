// No exception leaves the public API, whether an allocation throws it or a user's code.
#include <algorithm>
#include <stdexcept>

#include "graphopt/backends/onednn.h"
#include "graphopt/backends/reference.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/verifier.h"
#include "graphopt/lowering/trainer.h"
#include "graphopt/passes/autodiff.h"
#include "graphopt/passes/observers.h"
#include "graphopt/passes/pipelines.h"
#include "graphopt/passes/surgery.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/lowering/runtime/allocations.h"
#include "tests/testing/seeded_constants.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

constexpr char kModel[] = R"(
    g (float[n,4,8,8] x, float[4,4,3,3] const_w, float[4,1,1] const_s, float[8,8] const_m) => (float[] loss, float[] y) {
      c = Conv <pads = [1, 1, 1, 1]> (x, const_w)
      s = Mul(c, const_s)
      r = Relu(s)
      m = MatMul(r, const_m)
      y = Softmax(m)
      loss = ReduceSumSquare <keepdims = 0> (y) })";

// As from a file, in which its constants are initializers.
Model ReadModel() { return ValueOf(ModelFromBytes(ValueOf(ModelToBytes(ParseWithConstants(kModel))))); }

// Calls `call` on a copy of `model` with one allocation failing, for a spread of them. It may recover, as when it
// leaves a constant unfolded, but it must neither throw nor abort.
void FailAllocations(const char* name, const Model& model, absl::FunctionRef<absl::Status(Model&)> call) {
  constexpr int64_t kTries = 200;
  INFO(name);
  int64_t count = 0;
  // The first call also fills caches.
  for (int i = 0; i < 2; ++i) {
    Model copy = model.Clone();
    const int64_t before = CountAllocations();
    const absl::Status status = call(copy);
    count = CountAllocations() - before;
    RequireOk(status);
  }
  int refusals = 0;
  for (int64_t failing = 0; failing < count; failing += count / kTries + 1) {
    CAPTURE(failing);
    Model copy = model.Clone();
    FailAllocationAfter(failing);
    const absl::Status status = call(copy);
    FailAllocationAfter(-1);
    if (!status.ok()) CheckFails(status, "memory");
    refusals += status.ok() ? 0 : 1;
    RequireOk(Verify(*copy.graph));
  }
  CHECK(refusals > 0);
}

void SkipUnderSanitizer() {
#if __has_feature(address_sanitizer)
  SKIP("Protobuf, ONNX and oneDNN leak when an allocation fails");
#endif
}

TEST_CASE("running out of memory while reading, changing or writing a model is a status", "[faults]") {
  SkipUnderSanitizer();
  const TemporaryFolder folder;
  const std::filesystem::path path = folder / "m.onnx";
  const Model model = ReadModel();
  const std::map<std::string, Dims> shapes = {{"x", {1, 4, 8, 8}}};
  const std::vector<std::string> outputs = {"y"};
  Dumper dumper(folder / "dumps");
  FailAllocations("save", model, [&](Model& m) { return SaveModel(m, path); });
  FailAllocations("load", model, [&](Model&) { return LoadModel(path).status(); });
  FailAllocations("dump", model, [&](Model& m) { return dumper.Write("m", m); });
  FailAllocations("verify", model, [](Model& m) { return Verify(*m.graph); });
  FailAllocations("optimize", model, [](Model& m) { return Optimize(m); });
  FailAllocations("shapes", model, [&](Model& m) { return SetInputShapes(m, shapes); });
  FailAllocations("extract", model, [&](Model& m) { return ExtractSubgraph(m, {}, outputs); });
  FailAllocations("drop", model, [&](Model& m) { return DropOutputs(m, outputs); });
  FailAllocations("freeze", model, [](Model& m) { return FreezeInputs(m); });
  FailAllocations("opset", model, [](Model& m) { return SetOpset(m, 12); });
  FailAllocations("float16", model, [](Model& m) { return ConvertToFloat16(m); });
  FailAllocations("loss", model, [](Model& m) { return ChooseLoss(m, "loss").status(); });
  FailAllocations("lift", model, [](Model& m) { return LiftTrainable(m, "loss").status(); });
}

TEST_CASE("running out of memory while compiling, running or training is a status", "[faults]") {
  SkipUnderSanitizer();
  const TemporaryFolder folder;
  const std::filesystem::path path = folder / "checkpoint";
  const Model model = ReadModel();
  const std::vector<Datum> inputs = ValueOf(SampleInputs(model));
  const TrainOptions options{.loss = "loss"};
  FailAllocations("interpret", model, [&](Model& m) { return Interpret(*m.graph, inputs).status(); });
  for (const std::shared_ptr<const Backend>& backend : {ReferenceBackend(), OnednnBackend({1})}) {
    INFO(backend->name());
    FailAllocations("run", model, [&](Model& m) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const Executable executable, Executable::Compile(m, backend));
      return executable.Run(inputs).status();
    });
  }
  const std::shared_ptr<const Backend> backend = ReferenceBackend();
  FailAllocations("create", model, [&](Model& m) { return Trainer::Create(m, backend, options).status(); });
  Trainer trainer = ValueOf(Trainer::Create(model, backend, options));
  const Checkpoint checkpoint = ValueOf(trainer.TakeCheckpoint());
  FailAllocations("step", model, [&](Model&) { return trainer.Step(inputs).status(); });
  FailAllocations("resume", model, [&](Model&) { return trainer.Resume(checkpoint); });
  FailAllocations("take", model, [&](Model&) { return trainer.TakeCheckpoint().status(); });
  FailAllocations("trained", model, [&](Model&) { return trainer.TrainedModel().status(); });
  FailAllocations("save", model, [&](Model&) { return SaveCheckpoint(checkpoint, path); });
  FailAllocations("load", model, [&](Model&) { return LoadCheckpoint(path).status(); });
}

struct Careless {
  static constexpr OpInfo kInfo{.name = "Careless", .required_operands = 1, .domain = "test"};

  absl::Status Infer(InferContext& c) const { return c.Yield(c.type(0)); }
  absl::Status Evaluate(EvalContext& c) const { return c.YieldDoubles({c.tensor(0).DoubleAt(5)}); }
};

TEST_CASE("a kernel that misuses a tensor fails the run and not the process", "[faults]") {
  Graph graph;
  graph.SetOutputs({Builder(graph).Add(Careless{}, graph.AddInput("x", {DType::kFloat32, Dims{1}}))});
  const absl::Status status = Interpret(graph, {Tensor(DType::kFloat32, {1})}).status();
  CHECK(absl::IsInternal(status));
  CheckFails(status, "float[1] has no element 5");
}

struct Throwing {
  static constexpr OpInfo kInfo{.name = "Throwing", .required_operands = 1, .domain = "test"};
  bool in_inference = false;

  absl::Status Infer(InferContext& c) const {
    return in_inference ? throw std::runtime_error("my op") : c.Yield(c.type(0));
  }
  absl::Status Evaluate(EvalContext& /*c*/) const { throw std::runtime_error("my kernel"); }
};

struct ThrowingObserver final : PassObserver {
  void BeforePass(const Pass& /*pass*/, const Model& /*model*/) override { throw std::runtime_error("my observer"); }
};

TEST_CASE("what a user's pass, rule, observer or kernel throws is a status", "[faults]") {
  Model model = Parse("g (float[2] x) => (float[2] y) { y = Neg(x) }");
  const Pass pass{"mine", "", [](Graph&, PassManager&) -> absl::StatusOr<bool> { throw Throwing(); }};
  CheckFails(PassManager(model).Run(pass).status(), "pass mine: an exception of an unknown type");

  const Pattern x = Any();
  const Rule rule{"mine", "", Op<ops::Neg>(x), [=](const Match& m, Builder& b) -> Rewrite {
                    return b.Add(Throwing{.in_inference = true}, b.Add(ops::Abs{}, m[x]));
                  }};
  CheckFails(PassManager(model).Run(RewritePass("rules", "", {rule})).status(), "my op");
  RequireOk(Verify(*model.graph));
  CHECK(OpNames(*model.graph) == "Neg");

  ThrowingObserver observer;
  CheckFails(PassManager(model, {.observers = {&observer}}).Run(DefaultPipeline()), "my observer");

  model.graph->SetOutputs({Builder(*model.graph).Add(Throwing{}, model.graph->inputs()[0])}, {"y"});
  const std::vector<Datum> inputs = ValueOf(SampleInputs(model));
  CheckFails(Evaluate(*model.graph->last(), inputs).status(), "my kernel");
  CheckFails(ValueOf(Executable::Compile(model, OnednnBackend({1}))).Run(inputs).status(), "my kernel");
}

}  // namespace
}  // namespace graphopt::testing
