#include "tests/libfuzzer/pipeline.h"

#include "absl/log/absl_check.h"
#include "graphopt/backends/onednn.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/verifier.h"
#include "graphopt/lowering/executable.h"
#include "graphopt/passes/autodiff.h"
#include "graphopt/passes/pipelines.h"
#include "graphopt/passes/surgery.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/libfuzzer/finding.h"

namespace graphopt::fuzz {
namespace {

constexpr int64_t kMostElements = 8192;
constexpr int64_t kMostTrips = 16;

// Much work is no finding if the model asks for it.
bool IsQuickToRun(const Graph& graph) {
  bool is_quick = true;
  const auto check_size = [&](const Value* value) {
    double count = 1;
    for (const Dim& dim : value->type().shape.value_or(Dims())) {
      count *= dim.is_static() ? static_cast<double>(std::max<int64_t>(dim.value(), 1)) : 2;
    }
    is_quick &= count <= kMostElements;
  };
  std::ranges::for_each(graph.inputs(), check_size);
  Walk(graph, [&](const Node& node) {
    std::ranges::for_each(node.results(), check_size);
    if (!node.Is<ops::Loop>()) return;
    const std::optional<Sizes> trips = node.operand(0) ? KnownInts(node.operand(0)) : std::nullopt;
    is_quick &= trips && trips->size() == 1 && trips->front() <= kMostTrips;
  });
  return is_quick;
}

void WriteAndReadBack(const Model& model) {
  if (const absl::StatusOr<std::string> bytes = ModelToBytes(model); Passes(bytes.status())) {
    Passes(ModelFromBytes(*bytes).status());
  }
}

void Run(const Model& model, bool optimize) {
  if (!IsQuickToRun(*model.graph)) return;
  const absl::StatusOr<std::vector<Datum>> inputs = SampleInputs(model, {.batch_size = 2, .other_size = 3});
  if (!Passes(inputs.status())) return;
  const CompileOptions options{.optimize = optimize, .warms_up = false, .limits = {.max_memory = 1 << 20}};
  const absl::StatusOr<Executable> executable = Executable::Compile(model, OnednnBackend({1}), options);
  if (Passes(executable.status())) Passes(executable->Run(*inputs).status());
}

void Differentiate(Model model) {
  Graph& graph = *model.graph;
  Values wanted;
  std::ranges::copy_if(graph.inputs(), std::back_inserter(wanted),
                       [](const Value* input) { return IsFloat(input->type().dtype); });
  if (wanted.empty() || graph.outputs().empty()) return;
  const absl::StatusOr<Values> gradients = AppendGradients(graph, graph.outputs()[0], wanted);
  if (!Passes(gradients.status())) return;
  graph.SetOutputs(*gradients);
  Run(model, true);
}

}  // namespace

void RunPipeline(const Model& model, uint64_t choice) {
  ABSL_CHECK_OK(Verify(*model.graph));
  Model changed = model.Clone();
  if (Passes(Optimize(changed))) WriteAndReadBack(changed);
  switch (choice % kNumChoices) {
    case 0:
      if (const auto text = ModelToText(model); Passes(text.status())) Passes(ModelFromText(*text).status());
      break;
    case 1:
      if (Passes(SetOpset(changed, 9 + static_cast<int>(choice / kNumChoices % 19)))) WriteAndReadBack(changed);
      break;
    case 2:
      if (Passes(ConvertToFloat16(changed))) WriteAndReadBack(changed);
      break;
    case 3:
      Differentiate(model.Clone());
      break;
    default:
      break;
  }
  Run(model, choice % kNumChoices != 4);
}

}  // namespace graphopt::fuzz
