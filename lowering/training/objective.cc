#include "lowering/training/objective.h"

#include <algorithm>

#include "graphopt/passes/surgery.h"
#include "ir/types/conversion.h"
#include "passes/autodiff/passes.h"
#include "passes/surgery/operation.h"

namespace graphopt {
namespace {

Model InterfaceOf(const TrainableModel& trainable) {
  Model interface;
  for (const Value* input : trainable.model.graph->inputs()) {
    if (std::ranges::count(trainable.lifted, input->name()) > 0) continue;
    interface.graph->AddInput(input->name(), input->type());
    if (const auto found = trainable.model.defaults.find(input->name()); found != trainable.model.defaults.end())
      interface.defaults.insert(*found);
  }
  return interface;
}

// The first input that has an axis decides. After a fixed size, the others have the same; a free one always counts.
std::vector<int> SampledInputs(const Model& interface) {
  std::vector<int> sampled;
  for (const Value* input : interface.graph->inputs()) {
    const Type& type = input->type();
    if (interface.defaults.contains(input->name()) || !type.is_ranked() || type.rank() == 0) continue;
    if (!type.dim(0).is_static() || sampled.empty() ||
        type.dim(0) == interface.graph->inputs()[sampled[0]]->type().dim(0))
      sampled.push_back(input->index());
  }
  const auto is_fixed = [&](int input) { return interface.graph->inputs()[input]->type().dim(0).is_static(); };
  if (!std::ranges::all_of(sampled, is_fixed)) std::erase_if(sampled, is_fixed);
  return sampled;
}

absl::Status SetOutputs(Graph& graph, const std::vector<std::string>& names) {
  Values outputs;
  std::vector<std::string> labels;
  for (const std::string& name : names) {
    if (!outputs.emplace_back(autodiff::FindValue(graph, name)))
      return Invalid("there is no value ", Quoted(name), " to watch");
    labels.push_back(std::ranges::count(labels, name) == 0 ? name : absl::StrCat(name, "_", labels.size()));
  }
  graph.SetOutputs(std::move(outputs), std::move(labels));
  return absl::OkStatus();
}

}  // namespace

absl::Status FreeBatchSize(Model& model, const Model& interface, const std::vector<int>& sampled,
                           const ModelCompiler& compile) {
  std::map<std::string, Dims> shapes;
  for (const int index : sampled) {
    const Value* input = interface.graph->inputs()[index];
    if (input->type().dim(0).is_static()) (shapes[input->name()] = input->type().dims()).front() = Dim::Symbol("batch");
  }
  return shapes.empty() ? absl::OkStatus() : SetInputShapes(model, shapes, compile);
}

absl::StatusOr<Objective> MakeObjective(const TrainableModel& trainable, const TrainOptions& options,
                                        const ModelCompiler& compile) {
  Objective objective{trainable.Clone(), std::nullopt, InterfaceOf(trainable)};
  Model& model = objective.trainable.model;
  objective.sampled = SampledInputs(objective.interface);
  if (!objective.sampled.empty()) {
    const Dim& size = objective.interface.graph->inputs()[objective.sampled[0]]->type().dim(0);
    if (size.is_static()) objective.own_batch_size = size.value();
  }
  std::vector<std::string> outputs = {trainable.target};
  outputs.insert(outputs.end(), options.watched.begin(), options.watched.end());
  ABSL_RETURN_IF_ERROR(SetOutputs(*model.graph, outputs));
  ABSL_RETURN_IF_ERROR(RemoveUnusedNodes(model));
  objective.trainable.num_own_outputs = options.criterion && options.criterion->kind != Criterion::Kind::kMse ? 2 : 1;
  if (!options.criterion) return objective;

  // If it cannot be done, the model is trained at its own size.
  FreeBatchSize(model, objective.interface, objective.sampled, compile).IgnoreError();
  outputs = model.graph->output_names();
  ABSL_ASSIGN_OR_RETURN(objective.judge, AddCriterion(model, *options.criterion));
  const std::vector<std::string> all = model.graph->output_names();
  outputs.insert(outputs.erase(outputs.begin()), all.begin() + std::ssize(options.watched) + 1, all.end());
  ABSL_RETURN_IF_ERROR(SetOutputs(*model.graph, outputs));
  objective.trainable.target = Judge::kLoss;
  objective.interface = InterfaceOf(objective.trainable);
  objective.sampled = SampledInputs(objective.interface);
  return objective;
}

absl::StatusOr<Tensor> Objective::Fit(int input, const Tensor& tensor) const {
  const auto inputs = interface.graph->inputs();
  return judge && inputs[input] == inputs.back() ? judge->FitLabels(tensor)
                                                 : ConvertNumbers(tensor, inputs[input]->type().dtype);
}

absl::StatusOr<std::vector<Datum>> Objective::Fit(absl::Span<const Datum> batch) const {
  const auto inputs = interface.graph->inputs();
  if (batch.size() != inputs.size())
    return Invalid("the model has ", inputs.size(), " inputs, but was given ", batch.size());
  std::vector<Datum> fitting(batch.begin(), batch.end());
  for (const Value* input : inputs) {
    Datum& datum = fitting[input->index()];
    if (std::holds_alternative<std::monostate>(datum)) {
      if (std::ranges::count(sampled, input->index()) > 0)
        return Invalid("input ", Quoted(input->name()), " was not given");
    } else if (trainable.IsVariable(input->name())) {
      return Invalid("input ", Quoted(input->name()),
                     " is being trained, so a batch cannot give it; leave it out of one of them");
    } else if (const auto* tensor = std::get_if<Tensor>(&datum)) {
      const absl::StatusOr<Tensor> fitted = Fit(input->index(), *tensor);
      if (!fitted.ok()) return WithContext(absl::StrCat("input ", Quoted(input->name())), fitted.status());
      datum = *fitted;
    }
  }
  return fitting;
}

absl::StatusOr<int64_t> Objective::CountSamples(absl::Span<const Datum> batch) const {
  std::optional<int64_t> count;
  for (const int input : sampled) {
    const auto* tensor = std::get_if<Tensor>(&batch[input]);
    const std::string name = Quoted(interface.graph->inputs()[input]->name());
    if (!tensor || tensor->rank() == 0) return Invalid("input ", name, " has no axis of samples");
    if (count.value_or(tensor->size(0)) != tensor->size(0))
      return Invalid("input ", name, " has ", tensor->size(0), " samples, but the inputs before it have ", *count);
    count = tensor->size(0);
  }
  return count.value_or(1);
}

int64_t Objective::Weight(absl::Span<const Datum> batch) const {
  const auto* labels = judge ? std::get_if<Tensor>(&batch.back()) : nullptr;
  return labels ? judge->CountLabels(*labels) : CountSamples(batch).value_or(1);
}

}  // namespace graphopt
