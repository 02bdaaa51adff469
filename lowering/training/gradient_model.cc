#include "lowering/training/gradient_model.h"

#include <algorithm>

#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/training.h"
#include "graphopt/passes/autodiff.h"
#include "graphopt/passes/pipelines.h"
#include "ir/ops/common/expr.h"
#include "ir/support/hash_map.h"
#include "lowering/passes.h"
#include "passes/graph/builtin.h"
#include "passes/manager/selection.h"
#include "passes/surgery/operation.h"
#include "passes/training/passes.h"

namespace graphopt {
namespace {

// Makes the outputs the loss, the watched values and the next value of each statistic.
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
  Values outputs(graph.outputs().begin(), graph.outputs().end());
  std::vector<std::string> names = graph.output_names();
  outputs.erase(outputs.begin() + 1, outputs.begin() + trainable.num_own_outputs);
  names.erase(names.begin() + 1, names.begin() + trainable.num_own_outputs);
  for (const std::string& name : trainable.statistics) {
    // The loss may not depend on its node.
    outputs.push_back(next.contains(name) ? next.at(name) : *FindInput(graph, name));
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
  ABSL_ASSIGN_OR_RETURN(Value* const key, FindInput(graph, kDropoutKey));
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

// Returns the position of an input that has samples.
absl::StatusOr<int> PrepareForRanks(const Objective& objective, Model& model) {
  constexpr std::string_view kContext = "the batch cannot be shared among ranks";
  if (objective.sampled.empty()) return Invalid(kContext, ", since no input has an axis of samples");
  ABSL_RETURN_IF_ERROR(WithContext(kContext, FreeBatchSize(model, objective.interface, objective.sampled, nullptr)));
  std::vector<int> inputs;
  inputs.reserve(objective.sampled.size());
  for (const int index : objective.sampled)
    inputs.push_back((*FindInput(*model.graph, objective.interface.graph->inputs()[index]->name()))->index());
  ABSL_RETURN_IF_ERROR(MarkSamples(*model.graph, inputs));
  return inputs.front();
}

// All ranks have the loss, so each differentiates its share of it.
absl::Status AppendShares(Model& model, PassManager& manager, const TrainableModel& trainable,
                          const std::shared_ptr<Ranks>& ranks) {
  Graph& graph = *model.graph;
  Value* loss = graph.outputs().front();
  Builder builder(graph);
  const auto put_first = [&](Value* value) {
    Values outputs(graph.outputs().begin(), graph.outputs().end());
    outputs.front() = value;
    graph.SetOutputs(std::move(outputs), graph.output_names());
  };
  Value* share = (Expr(builder, loss) / ranks->size()).value();
  put_first(share);
  ABSL_RETURN_IF_ERROR(manager.Run(AutodiffPass(trainable.target, trainable.parameters)).status());
  // Autodiff may have put a decomposition in the place of the loss.
  put_first(share->producer()->operand(0));
  ABSL_RETURN_IF_ERROR(manager.Run(Required(DeadCodePass())).status());
  return manager.Run(ShareBatchNormPass(ranks)).status();
}

}  // namespace

Pass KeyDropoutPass() {
  return Required({"key-dropout", "In training, makes Dropout a function of the seed and the step.", KeyDropouts});
}

absl::StatusOr<Model> GradientModel(const Objective& objective, const TrainOptions& options, CompileOptions& compile) {
  const TrainableModel& trainable = objective.trainable;
  Model model = trainable.model.Clone();
  model.graph->AddInput(std::string(kDropoutKey), {DType::kInt64, Dims{}});
  ABSL_ASSIGN_OR_RETURN(const int marked, options.ranks ? PrepareForRanks(objective, model) : 0);
  ABSL_RETURN_IF_ERROR(ChooseOutputs(trainable, *model.graph));
  // Whatever is skipped, Dropout needs its ratio as a constant.
  ABSL_ASSIGN_OR_RETURN(const Pipeline folding,
                        SelectPasses(PassesOf(DefaultPipeline()), {"remove-identity", "fold-constants"}));
  ABSL_RETURN_IF_ERROR(PassManager(model, {.target = Target::Backend("training"), .verify = false}).Run(folding));

  PassOptions pass_options = compile.passes;
  pass_options.target = Target::Backend("training");
  // Its two halves have a slower gradient than the whole. They come apart when the step is compiled.
  pass_options.skip.insert("split-batch-norm");
  PassManager manager(model, pass_options);
  ABSL_RETURN_IF_ERROR(manager.Run(Pipeline{{{Required(DeadCodePass()), ExpandContribOpsPass(), KeyDropoutPass()}}}));
  if (compile.optimize) ABSL_RETURN_IF_ERROR(manager.Run(compile.pipeline ? *compile.pipeline : DefaultPipeline()));
  if (options.ranks) {
    ABSL_RETURN_IF_ERROR(manager.Run(SplitBatchPass(options.ranks, marked)).status());
    ABSL_RETURN_IF_ERROR(AppendShares(model, manager, trainable, options.ranks));
  } else {
    ABSL_RETURN_IF_ERROR(manager.Run(AutodiffPass(trainable.target, trainable.parameters)).status());
  }
  compile.passes.max_rewrites -= manager.num_rewrites();
  return model;
}

}  // namespace graphopt
