#include "lowering/training/step_model.h"

#include <algorithm>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/passes/autodiff.h"
#include "ir/ops/common/expr.h"
#include "ir/support/hash_map.h"
#include "lowering/training/gradient_model.h"
#include "passes/surgery/operation.h"
#include "passes/training/passes.h"

namespace graphopt {
namespace {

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

class StepBuilder {
 public:
  StepBuilder(const Objective& objective, const TrainOptions& options, const Model& gradients)
      : trainable_(objective.trainable), options_(options), gradients_(gradients), model_{.opset = gradients.opset} {
    for (const Value* declared : objective.interface.graph->inputs()) {
      const std::string& name = declared->name();
      if (trainable_.IsVariable(name)) continue;
      AddInput(name, (*FindInput(*gradients.graph, name))->type());
      if (gradients.defaults.contains(name)) model_.defaults[name] = gradients.defaults.at(name);
    }
    // In the order of StepScalars::AppendTo.
    for (const std::string_view name : {kRate, kStep, kWeight, kKept, kHasSamples})
      AddInput(name, {DType::kFloat32, Dims{}});
    for (const std::string_view name : {kDropoutKey, kFirstSample}) AddInput(name, {DType::kInt64, Dims{}});
    first_variable_ = graph().inputs().size();
    parameters_ = AddVariables(trainable_.parameters, "");
    AddVariables(trainable_.statistics, "");
    for (int state = 0; state < *ops::NumOptimizerStates(options.optimizer); ++state)
      states_.push_back(AddVariables(trainable_.parameters, state == 0 ? "/m" : "/v"));
    if (options.accumulates) sums_ = AddVariables(trainable_.parameters, "/sum");
  }

  int num_variables() const { return static_cast<int>(graph().inputs().size() - first_variable_); }

  absl::StatusOr<Model> Build(bool updates) && {
    Values arguments;
    for (const Value* input : gradients_.graph->inputs()) arguments.push_back(inputs_.at(input->name()));
    Builder builder(graph());
    Values outputs = builder.Inline(*gradients_.graph, arguments);
    ABSL_RETURN_IF_ERROR(builder.status());
    const auto take_last = [&](size_t count) {
      Values taken(outputs.end() - static_cast<int64_t>(count), outputs.end());
      outputs.resize(outputs.size() - count);
      return taken;
    };
    Values gradients = take_last(parameters_.size());
    const Values statistics = take_last(trainable_.statistics.size());
    std::vector<std::string> names = gradients_.graph->output_names();
    names.resize(outputs.size());
    for (size_t i = 0; i < sums_.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(gradients[i], Accumulated(gradients[i], sums_[i]));
    }

    Roles next = states_;
    next.insert(next.begin(), parameters_);
    if (updates) {
      next.insert(next.begin() + 1, gradients);
      next = Update(options_.optimizer, inputs_.at(kRate), inputs_.at(kStep), next, builder);
      ABSL_RETURN_IF_ERROR(builder.status());
    }
    next.insert(next.begin() + 1, statistics);
    next.push_back(updates ? sums_ : gradients);
    for (const Values& role : next) outputs.insert(outputs.end(), role.begin(), role.end());
    for (const Value* variable : graph().inputs().subspan(first_variable_)) names.push_back(variable->name() + "_next");
    graph().SetOutputs(std::move(outputs), std::move(names));
    return std::move(model_);
  }

 private:
  static constexpr std::string_view kRate = "graphopt.rate", kStep = "graphopt.step", kWeight = "graphopt.weight",
                                    kKept = "graphopt.kept";

  Graph& graph() const { return *model_.graph; }

  Value* AddInput(std::string_view name, const Type& type) {
    Value* input = graph().AddInput(std::string(name), type);
    inputs_.try_emplace(input->name(), input);
    return input;
  }

  Values AddVariables(const std::vector<std::string>& names, const std::string& suffix) {
    Values added;
    for (const std::string& name : names) added.push_back(AddInput(name + suffix, gradients_.defaults.at(name).type()));
    return added;
  }

  // Right after the gradient, whose memory is then free again.
  absl::StatusOr<Value*> Accumulated(Value* gradient, Value* sum) {
    Builder b(graph(), gradient->producer() ? gradient->producer()->next() : graph().first());
    const auto scalar = [&](std::string_view name) { return Expr(b, inputs_.at(name)).CastTo(sum->type().dtype); };
    const Expr earlier = Expr(b, sum) * scalar(kKept);
    Value* total = (earlier + Expr(b, gradient) * scalar(kWeight)).value();
    ABSL_RETURN_IF_ERROR(b.status());
    return total;
  }

  const TrainableModel& trainable_;
  const TrainOptions& options_;
  const Model& gradients_;
  Model model_;
  // The keys are views of the inputs' names.
  HashMap<std::string_view, Value*> inputs_;
  size_t first_variable_ = 0;
  Values parameters_;
  Roles states_;
  Values sums_;
};

}  // namespace

void StepScalars::AppendTo(std::vector<Datum>& inputs) const {
  for (const double number :
       {double{rate}, static_cast<double>(step), weight, is_first ? 0.0 : 1.0, has_samples ? 1.0 : 0.0})
    inputs.emplace_back(Tensor::Scalar(DType::kFloat32, number));
  for (const int64_t number : {key, first_sample}) inputs.emplace_back(Tensor::FromInts(DType::kInt64, {}, {number}));
}

absl::StatusOr<StepModels> MakeStepModels(const Objective& objective, const TrainOptions& options,
                                          CompileOptions& compile) {
  ABSL_ASSIGN_OR_RETURN(const Model gradients, GradientModel(objective, options, compile));
  StepBuilder builder(objective, options, gradients);
  StepModels models{.num_variables = builder.num_variables()};
  ABSL_ASSIGN_OR_RETURN(models.update, std::move(builder).Build(/*updates=*/true));
  PassManager manager(models.update, compile.passes);
  if (options.ranks) ABSL_RETURN_IF_ERROR(manager.Run(ReduceGradientsPass(options.ranks)).status());
  if (options.clip_norm) ABSL_RETURN_IF_ERROR(manager.Run(ClipGradientsPass(*options.clip_norm)).status());
  if (options.accumulates) {
    ABSL_ASSIGN_OR_RETURN(models.accumulate, StepBuilder(objective, options, gradients).Build(/*updates=*/false));
  }
  return models;
}

std::vector<Pass> TrainingPasses() {
  return {KeyDropoutPass(),
          SplitBatchPass(nullptr, 0),
          AutodiffPass("", {}),
          ShareBatchNormPass(nullptr),
          ReduceGradientsPass(nullptr),
          ClipGradientsPass(1),
          SpellOutGradientsPass()};
}

}  // namespace graphopt
