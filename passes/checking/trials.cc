#include "passes/checking/trials.h"

#include <algorithm>

#include "graphopt/ir/interpreter.h"
#include "ir/eval/work.h"
#include "ir/onnx/encoding/data_set.h"

namespace graphopt {
namespace {

bool HasEmptyInput(const Model& model, const Inputs& inputs) {
  return std::ranges::any_of(model.graph->inputs(), [&](const Value* input) {
    const auto* tensor = std::get_if<Tensor>(&inputs[input->index()]);
    return tensor && tensor->num_elements() == 0 && !input->type().is_static();
  });
}

}  // namespace

Trials::Trials(const Model& original, const Model& changed) : models_{&original, &changed} {
  for (const std::string& name : changed.graph->output_names()) verification_.outputs.push_back({name});
}

bool Trials::Covers(int side, int place, int body, bool well) const {
  return std::ranges::any_of(records_, [&](const Record& record) {
    return !(well && record.is_weak) && record.coverage[side].contains({place, body});
  });
}

absl::Status Trials::Compare(Trial trial) {
  if (has_mismatch()) return absl::OkStatus();
  Meter meter;
  ABSL_ASSIGN_OR_RETURN(const Baseline baseline, Baseline::Record(model(0), trial.inputs, trial.forcing, &meter));
  spent_ += meter.spent;
  largest_cost_ = std::max(largest_cost_, meter.spent);
  return Judge(baseline, std::move(trial), {}, meter.spent).status();
}

absl::StatusOr<Baseline> Trials::RunGuess(int side, const Trial& trial) {
  // A branch that has not run yet may be the larger part of the model, weights and all.
  double weights = 0;
  Walk(*model(side).graph, [&](const Node& node) {
    const Tensor* constant = node.num_results() == 1 ? node.result()->constant() : nullptr;
    if (constant) weights += static_cast<double>(constant->num_elements());
  });
  Meter meter{5e7 + 8 * largest_cost_ + 64 * weights};
  const WorkLimit limit(Work{.bytes = 4 * meter.limit, .steps = 100 * meter.limit});
  std::map<std::string, Datum> given;
  for (const Value* input : model(0).graph->inputs()) {
    if (std::ranges::count(model(side).graph->inputs(), input->name(), &Value::name) == 0) continue;
    given[input->name()] = trial.inputs[input->index()];
  }
  ABSL_ASSIGN_OR_RETURN(Inputs inputs, OrderInputs(model(side), given));
  absl::StatusOr<Baseline> baseline = Baseline::Record(model(side), std::move(inputs), trial.forcing, &meter);
  spent_ += meter.spent;
  return baseline;
}

absl::StatusOr<bool> Trials::Explore(Trial trial, Guess guess) {
  if (has_mismatch()) return false;
  const double start = spent_;
  const absl::StatusOr<Baseline> baseline = RunGuess(0, trial);
  if (!baseline.ok()) return false;
  guess.is_weak |= HasEmptyInput(model(0), trial.inputs);
  return Judge(*baseline, std::move(trial), guess, spent_ - start);
}

absl::StatusOr<bool> Trials::Judge(const Baseline& baseline, Trial trial, Guess guess, double cost) {
  absl::StatusOr<Baseline::Finding> checked = baseline.Check(model(1));
  if (guess.may_mislead && !(checked.ok() && checked->mismatch.empty())) return false;
  ABSL_ASSIGN_OR_RETURN(Baseline::Finding finding, std::move(checked));
  if (finding.outputs.size() != verification_.outputs.size()) verification_.outputs.clear();
  for (size_t i = 0; i < verification_.outputs.size(); ++i) {
    Verification::Output& output = verification_.outputs[i];
    output.largest_error = std::max(output.largest_error, finding.outputs[i].largest_error);
    output.matches &= finding.outputs[i].mismatch.empty();
  }
  for (const auto& [name, datum] : baseline.outputs()) {
    const NanCount count = CountNans(datum);
    counts_[name].nans += count.nans;
    counts_[name].elements += count.elements;
    saw_nan_ |= count.nans > 0;
  }
  if (!finding.mismatch.empty()) verification_.mismatch = absl::StrCat(finding.mismatch, ", on ", trial.description);
  verification_.trials.push_back(std::move(trial));
  records_.push_back({{baseline.coverage(), std::move(finding.coverage)}, cost, guess.is_weak});
  return true;
}

// Only the outermost, since nothing within those ran either.
void Trials::NameUnreachedBodies(int side) {
  int place = -1;
  for (const Node* owner : BodyOwners(*model(side).graph)) {
    if (!Covers(side, ++place, kOwner)) continue;
    // Its bodies ran as a part of its decomposition.
    if (!owner->op().def().evaluate && CanEvaluate(*owner)) continue;
    for (int body = 0; body < owner->num_bodies(); ++body) {
      if (Covers(side, place, body)) continue;
      std::string gap = absl::StrCat(Quoted(owner->op().body_names()[body]), " of ", owner->Describe(), " never ran: ");
      if (IsSettled(*owner)) {
        gap += "no input can lead there";
      } else {
        gap += CanEvaluate(*owner) ? "found no way to run it in both models" : "the op has no kernel";
      }
      if (std::ranges::count(verification_.gaps, gap) == 0) verification_.gaps.push_back(std::move(gap));
    }
  }
}

absl::StatusOr<Verification> Trials::Finish(bool inputs_are_made_up) {
  if (has_mismatch()) return std::move(verification_);
  NameUnreachedBodies(0);
  NameUnreachedBodies(1);
  bool has_numbers = false;
  for (const auto& [name, count] : counts_) {
    has_numbers |= count.nans < count.elements;
    if (count.nans < count.elements) continue;
    verification_.gaps.push_back(
        absl::StrCat("output ", Quoted(name), " was always ", count.nans > 0 ? "NaN" : "empty"));
  }
  if (inputs_are_made_up && saw_nan_ && !has_numbers) {
    return Invalid("the outputs are NaN on all inputs that were made up; give others with --input");
  }
  return std::move(verification_);
}

}  // namespace graphopt
