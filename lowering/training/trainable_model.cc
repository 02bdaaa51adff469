#include "lowering/training/trainable_model.h"

#include <algorithm>

#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/passes/autodiff.h"
#include "graphopt/passes/surgery.h"
#include "ir/onnx/opsets/conformance.h"
#include "passes/surgery/operation.h"

namespace graphopt {
namespace {

// Old opsets spell the training mode of these two in other ways.
absl::Status RespellOldModes(Graph& graph) {
  for (Node& node : graph.nodes()) {
    const std::string_view name = node.op().name();
    const bool has_mode = name == "Dropout" || (name == "BatchNormalization" && node.num_results() > 1);
    if (!has_mode || !node.Is<ops::Opaque>() || !node.op().domain().empty()) continue;
    Builder builder(graph, &node);
    ABSL_ASSIGN_OR_RETURN(const Values results, Decompose(node, builder));
    ReplaceNode(graph, node, results);
  }
  return absl::OkStatus();
}

// Each node gets statistics of its own, also where an exporter has merged equal initializers. Those that the caller
// feeds, or that other nodes compute, are left alone.
void LiftStatistic(TrainableModel& trainable, Node& node, int operand) {
  Model& model = trainable.model;
  const Value* source = node.operand(operand);
  std::string name = source->name().empty() ? "statistic" : source->name();
  while (source->ProducedBy<ops::Identity>()) source = source->producer()->operand(0);
  const bool has_default = !source->producer() && model.defaults.contains(source->name());
  if (!has_default && !source->constant()) return;
  const bool is_own_input = has_default && source == node.operand(operand) && source->num_uses() == 1;
  if (!is_own_input || trainable.IsVariable(name)) {
    const Tensor first = has_default ? model.defaults.at(source->name()) : *source->constant();
    while (std::ranges::count(model.graph->inputs(), name, &Value::name) > 0) name += "_";
    model.graph->SetOperand(node, operand, model.graph->AddInput(name, first.type()));
    model.defaults[name] = first;
  }
  trainable.statistics.push_back(name);
}

absl::Status CheckCanTrain(const Model& model, const std::string& name) {
  const auto found = model.defaults.find(name);
  if (found == model.defaults.end())
    return Invalid("input ", Quoted(name), " has no value to start from; train only initializers");
  const DType dtype = found->second.dtype();
  if (dtype == DType::kFloat32 || dtype == DType::kFloat64) return absl::OkStatus();
  return Unsupported(Quoted(name), " is ", Name(dtype),
                     ", which would round small updates away; convert the model first, with graph-opt --float32");
}

// What stands for the results of a node that behaves differently in training; nothing for any other node.
Values InInferenceMode(const Node& node, Builder& b) {
  if (const auto* norm = node.As<ops::TrainingBatchNormalization>()) {
    const Values operands = node.CopyOperands();
    const ops::BatchNormalization inference{norm->epsilon, norm->momentum};
    return {b.AddNode({.op = inference, .operands = operands, .origin = node.origin()})[0], operands[3], operands[4]};
  }
  if (!node.Is<ops::Dropout>()) return {};
  Value* x = node.operand(0);
  return {x, b.Add(ops::Expand{}, b.Constant(Tensor::Scalar(DType::kBool, 1)), b.Add(ops::Shape{}, x))};
}

}  // namespace

bool TrainableModel::IsVariable(const std::string& input) const {
  return std::ranges::count(parameters, input) > 0 || std::ranges::count(statistics, input) > 0;
}

absl::StatusOr<TrainableModel> MakeTrainable(const Model& model, const TrainOptions& options) {
  if (options.criterion && !options.loss.empty())
    return Invalid("a criterion makes the loss; name the output that it judges with --prediction, not --loss");
  TrainableModel trainable{model.Clone(), static_cast<int>(model.graph->outputs().size())};
  ABSL_ASSIGN_OR_RETURN(trainable.target, options.criterion ? PredictionOf(model, *options.criterion)
                                                            : ChooseLoss(trainable.model, options.loss));
  ABSL_RETURN_IF_ERROR(RespellOldModes(*trainable.model.graph));
  ABSL_RETURN_IF_ERROR(RemoveUnusedNodes(trainable.model));
  ABSL_ASSIGN_OR_RETURN(trainable.parameters,
                        LiftTrainable(trainable.model, trainable.target, options.trainable,
                                      options.criterion ? Exported::kForInference : Exported::kForTraining));
  for (const std::string& name : trainable.parameters) ABSL_RETURN_IF_ERROR(CheckCanTrain(trainable.model, name));
  for (Node& node : trainable.model.graph->nodes()) {
    if (!node.Is<ops::TrainingBatchNormalization>()) continue;
    LiftStatistic(trainable, node, 3);
    LiftStatistic(trainable, node, 4);
  }
  for (const Value* input : trainable.model.graph->inputs().subspan(model.graph->inputs().size()))
    trainable.lifted.push_back(input->name());
  return trainable;
}

absl::StatusOr<Model> InferenceModel(const TrainableModel& trainable, absl::Span<const Tensor> values) {
  Model model = trainable.model.Clone();
  for (size_t next = 0; const auto* names : {&trainable.parameters, &trainable.statistics}) {
    for (const std::string& name : *names) model.defaults[name] = values[next++];
  }
  Graph& graph = *model.graph;
  const auto outputs = graph.outputs().first(trainable.num_own_outputs);
  graph.SetOutputs({outputs.begin(), outputs.end()},
                   {graph.output_names().begin(), graph.output_names().begin() + trainable.num_own_outputs});
  for (Node& node : graph.nodes()) {
    Builder builder(graph, &node);
    const Values results = InInferenceMode(node, builder);
    ABSL_RETURN_IF_ERROR(builder.status());
    if (!results.empty()) ReplaceNode(graph, node, results);
  }
  if (!trainable.lifted.empty()) ABSL_RETURN_IF_ERROR(FreezeInputs(model, trainable.lifted));
  ABSL_RETURN_IF_ERROR(RemoveUnusedNodes(model));
  // The oldest opsets cannot say what the new nodes do.
  constexpr int kLeastOpset = 9;
  const auto fits = [&](const Node& node) { return CheckExportable(node, model.opset).ok(); };
  if (model.opset < kLeastOpset && !std::ranges::all_of(model.graph->nodes(), fits))
    ABSL_RETURN_IF_ERROR(SetOpset(model, kLeastOpset));
  return model;
}

}  // namespace graphopt
