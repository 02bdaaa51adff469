// Builds one step of training: the forward pass, its gradients and the optimizer's update.
#include <algorithm>

#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/training.h"
#include "graphopt/passes/autodiff.h"
#include "graphopt/passes/pipelines.h"
#include "ir/support/hash_map.h"
#include "lowering/training/trainable_model.h"
#include "passes/graph/builtin.h"
#include "passes/manager/selection.h"
#include "passes/surgery/operation.h"

namespace graphopt {
namespace {

Type ScalarOf(DType dtype) { return {dtype, Dims{}}; }

// Makes the outputs the loss and the next value of each statistic.
absl::Status ChooseOutputs(const TrainableModel& trainable, Graph& graph) {
  HashMap<std::string, Value*> next;
  for (Node& node : graph.nodes()) {
    if (!node.Is<ops::TrainingBatchNormalization>()) continue;
    const Values operands = node.CopyOperands();
    ABSL_ASSIGN_OR_RETURN(
        const Node* whole,
        graph.Insert({.op = node.op(), .operands = operands, .num_results = 3, .origin = node.origin()}, &node));
    ReplaceNode(graph, node, whole->results());
    for (const int operand : {3, 4}) {
      if (!operands[operand]->producer()) next[operands[operand]->name()] = whole->result(operand - 2);
    }
  }
  const std::vector<std::string>& old_names = graph.output_names();
  Values outputs = {graph.outputs()[std::ranges::find(old_names, trainable.loss) - old_names.begin()]};
  std::vector<std::string> names = {trainable.loss};
  for (const std::string& name : trainable.statistics) {
    outputs.push_back(next.at(name));
    names.push_back(name + "_next");
  }
  graph.SetOutputs(std::move(outputs), std::move(names));
  return absl::OkStatus();
}

absl::StatusOr<Values> KeyedForm(const Node& dropout, Value* key, int64_t stream, Builder& b) {
  Value* x = dropout.operand(0);
  const Value* ratio = dropout.operand(1);
  Value* mode = dropout.operand(2);
  if (ratio && !ratio->constant())
    return Unsupported(dropout.Describe(), " has a ratio that is no constant; make it one, as with --freeze-defaults");
  const ops::KeyedDropout op{ratio ? static_cast<float>(ratio->constant()->DoubleAt(0)) : 0.5F, stream};
  const auto drop = [&](Value* all) {
    Value* dropped = op.ratio == 0 ? all : b.Add(op, all, key);
    return mode->constant() ? dropped : b.Add(ops::Where{}, b.Add(ops::Reshape{}, mode, b.Ints({})), dropped, all);
  };
  Values results = {drop(x)};
  if (dropout.num_results() > 1 && dropout.result(1)->num_uses() > 0) {
    Value* ones = b.Add(ops::Expand{}, b.ScalarLike(x, 1), b.Add(ops::Shape{}, x));
    results.push_back(b.Add(ops::Greater{}, drop(ones), b.ScalarLike(x, 0)));
  }
  ABSL_RETURN_IF_ERROR(WithContext(dropout.Describe(), b.status()));
  results.resize(dropout.num_results());
  return results;
}

absl::StatusOr<bool> KeyDropouts(Graph& graph, PassManager& /*manager*/) {
  if (graph.is_body()) return false;
  Value* key = graph.inputs().back();
  int64_t num_streams = 0;
  for (Node& node : graph.nodes()) {
    const Value* mode = node.Is<ops::Dropout>() ? node.operand(2) : nullptr;
    if (!mode || (mode->constant() && mode->constant()->IntAt(0) == 0)) continue;
    Builder builder(graph, &node);
    ABSL_ASSIGN_OR_RETURN(const Values results, KeyedForm(node, key, num_streams++, builder));
    for (Node* added : builder.added()) graph.mutable_origin(*added) = node.origin();
    ReplaceNode(graph, node, results);
  }
  return num_streams > 0;
}

// Its last input is the key. Its outputs are the loss, the next statistics and the gradients.
absl::StatusOr<Model> GradientModel(const TrainableModel& trainable, CompileOptions& compile) {
  Model model = trainable.model.Clone();
  ABSL_RETURN_IF_ERROR(ChooseOutputs(trainable, *model.graph));
  model.graph->AddInput("graphopt.key", ScalarOf(DType::kInt64));
  // Whatever is skipped, Dropout needs its ratio as a constant.
  ABSL_ASSIGN_OR_RETURN(const Pipeline folding,
                        SelectPasses(PassesOf(DefaultPipeline()), {"remove-identity", "fold-constants"}));
  ABSL_RETURN_IF_ERROR(PassManager(model, {.target = Target::Backend("training"), .verify = false}).Run(folding));

  PassOptions options = compile.passes;
  options.target = Target::Backend("training");
  // Its two halves have a slower gradient than the whole. They come apart when the step is compiled.
  options.skip.insert("split-batch-norm");
  PassManager manager(model, options);
  ABSL_RETURN_IF_ERROR(manager.Run(Required(DeadCodePass())).status());
  ABSL_RETURN_IF_ERROR(manager.Run(KeyDropoutPass()).status());
  if (compile.optimize) ABSL_RETURN_IF_ERROR(manager.Run(compile.pipeline ? *compile.pipeline : DefaultPipeline()));
  ABSL_RETURN_IF_ERROR(manager.Run(Required(AutodiffPass(trainable.loss, trainable.parameters))).status());
  compile.passes.max_rewrites -= manager.num_rewrites();
  return model;
}

// For each role, such as parameter or gradient, a value for each parameter.
using Roles = std::vector<Values>;

// Takes the optimizer's operands and gives its results, with one node for each element type.
Roles Update(const Operator& optimizer, Value* rate, Value* step, const Roles& operands, Builder& b) {
  Roles results(operands.size() - 1, Values(operands[0].size()));
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    std::vector<size_t> chosen;
    for (size_t i = 0; i < operands[0].size(); ++i) {
      if (operands[0][i]->type().dtype == dtype) chosen.push_back(i);
    }
    if (chosen.empty()) continue;
    NodeSpec spec{optimizer, {}, static_cast<int>(chosen.size() * results.size())};
    for (Value* scalar : {rate, step})
      spec.operands.push_back(dtype == DType::kFloat32 ? scalar : b.Add(ops::Cast{dtype}, scalar));
    for (const Values& role : operands) {
      for (const size_t i : chosen) spec.operands.push_back(role[i]);
    }
    spec.origin.name = "optimizer";
    const Values updated = b.AddNode(std::move(spec));
    for (size_t next = 0; Values& role : results) {
      for (const size_t i : chosen) role[i] = updated[next++];
    }
  }
  return results;
}

}  // namespace

Pass KeyDropoutPass() {
  return Required({"key-dropout", "In training, makes Dropout a function of the seed and the step.", KeyDropouts});
}

absl::StatusOr<Model> StepModel(const TrainableModel& trainable, const Operator& optimizer, CompileOptions& compile) {
  ABSL_ASSIGN_OR_RETURN(const Model gradients, GradientModel(trainable, compile));
  Model model{.opset = gradients.opset};
  Graph& graph = *model.graph;
  HashMap<std::string, Value*> by_name;
  for (const Value* input : trainable.model.graph->inputs()) {
    const std::string& name = input->name();
    if (trainable.IsVariable(name)) continue;
    by_name[name] = graph.AddInput(name, input->type());
    if (gradients.defaults.contains(name)) model.defaults[name] = gradients.defaults.at(name);
  }
  Value* rate = graph.AddInput("graphopt.rate", ScalarOf(DType::kFloat32));
  Value* step = graph.AddInput("graphopt.step", ScalarOf(DType::kFloat32));
  Value* key = graph.AddInput("graphopt.key", ScalarOf(DType::kInt64));
  const size_t first_variable = graph.inputs().size();
  const auto add_variables = [&](const std::vector<std::string>& names, const std::string& suffix) {
    Values added;
    for (const std::string& name : names) {
      added.push_back(graph.AddInput(name + suffix, gradients.defaults.at(name).type()));
      by_name.try_emplace(name, added.back());
    }
    return added;
  };
  Roles operands = {add_variables(trainable.parameters, ""), {}};
  add_variables(trainable.statistics, "");
  for (int state = 0; state < *ops::NumOptimizerStates(optimizer); ++state)
    operands.push_back(add_variables(trainable.parameters, state == 0 ? "/m" : "/v"));

  Values arguments;
  for (const Value* input : trainable.model.graph->inputs()) arguments.push_back(by_name.at(input->name()));
  arguments.push_back(key);
  Builder builder(graph);
  Values outputs = builder.Inline(*gradients.graph, arguments);
  operands[1].assign(outputs.end() - std::ssize(trainable.parameters), outputs.end());
  outputs.resize(1 + trainable.statistics.size());
  const Roles updated = Update(optimizer, rate, step, operands, builder);
  ABSL_RETURN_IF_ERROR(builder.status());
  for (size_t role = 0; role < updated.size(); ++role)
    outputs.insert(role == 0 ? outputs.begin() + 1 : outputs.end(), updated[role].begin(), updated[role].end());
  std::vector<std::string> names = {trainable.loss};
  for (const Value* variable : graph.inputs().subspan(first_variable)) names.push_back(variable->name() + "_next");
  graph.SetOutputs(std::move(outputs), std::move(names));
  return model;
}

}  // namespace graphopt
