#include "passes/checking/verification.h"

#include <algorithm>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/ops/cast.h"
#include "ir/eval/limit_checks.h"
#include "ir/support/guard.h"
#include "ir/support/interruption.h"
#include "passes/checking/forced_runs.h"
#include "passes/checking/inputs/steering.h"
#include "passes/checking/trials.h"
#include "passes/surgery/operation.h"

namespace graphopt {
namespace {

constexpr int kUsualSets = 3;

// A stage of the search goes on while it is cheap, and for longer until it has the trials that it wants.
class Allowance {
 public:
  Allowance(const Trials& trials, size_t wanted)
      : trials_(&trials), start_(trials.spent()), enough_(trials.records().size() + wanted) {}

  bool Take() {
    constexpr int kMostTries = 256;
    const double budget = trials_->records().size() < enough_ ? 2e10 : 3e8;
    return !trials_->has_mismatch() && ++tries_ <= kMostTries && trials_->spent() - start_ < budget;
  }

 private:
  const Trials* trials_;
  double start_;
  size_t enough_;
  int tries_ = 0;
};

// Steers that together lead through the model one way.
using Route = std::vector<Steer>;

class Search {
 public:
  Search(const Model& original, const Model& changed) : model_(&original), trials_(original, changed) {
    for (const Model* model : {&original, &changed})
      Walk(*model->graph, [&](const Node& node) { clues_.Gather(node); });
    std::erase_if(clues_.steers, [&](const Steer& steer) { return !FindInput(steer.input); });
  }

  absl::StatusOr<Verification> Run(const std::optional<Inputs>& given, const SampleOptions& options) {
    if (given) {
      ABSL_RETURN_IF_ERROR(trials_.Compare({*given, {}, DescribeInputs(*model_, *given)}));
    } else {
      ABSL_RETURN_IF_ERROR(
          TryUsualSamples(*model_, options, kUsualSets, [&](const Sample& sample, const Inputs& inputs) {
            samples_.push_back(sample);
            absl::Status status = trials_.Compare({inputs, {}, DescribeInputs(*model_, inputs)});
            if (!status.ok()) samples_.pop_back();
            return status;
          }));
    }
    if (trials_.has_mismatch()) return trials_.Finish(!given);
    const auto& records = trials_.records();
    num_usual_ = records.size();
    base_ = std::ranges::min_element(records, {}, &Trials::Record::cost) - records.begin();
    ABSL_RETURN_IF_ERROR(FindRoutes());
    if (!given) {
      ABSL_RETURN_IF_ERROR(TryLivelierValues());
      ABSL_RETURN_IF_ERROR(TryEdgeSizes());
      ABSL_RETURN_IF_ERROR(TryComparedSizes());
    }
    ABSL_RETURN_IF_ERROR(ForceUnreachedBodies(trials_));
    return trials_.Finish(!given && model_->graph->inputs().size() > model_->defaults.size());
  }

 private:
  const Value* FindInput(const std::string& name) const {
    const auto inputs = model_->graph->inputs();
    const auto* found = std::ranges::find(inputs, name, &Value::name);
    return found == inputs.end() ? nullptr : *found;
  }

  // Of the bodies whose owners have run.
  bool HasUnreachedBody() const {
    for (const int side : {0, 1}) {
      for (const Fork& fork : ListForks(*trials_.model(side).graph)) {
        const auto ran = [&](int body) { return trials_.Covers(side, fork.place, body); };
        if (ran(kOwner) && (!ran(0) || (fork.is_if && !ran(1)))) return true;
      }
    }
    return false;
  }

  // Returns the index of the trial on these inputs, if they give evidence.
  absl::StatusOr<std::optional<size_t>> Try(Inputs inputs, const Route& route, std::string_view remark = "") {
    std::string description = absl::StrCat(DescribeInputs(*model_, inputs), remark);
    bool is_weak = false;
    for (const Steer& steer : route) {
      const Tensor* tensor = steer.ApplyTo(*model_, inputs);
      if (!tensor) return std::nullopt;
      is_weak |= tensor->num_elements() > 1;
      absl::StrAppend(&description, ", ", Quoted(steer.input), tensor->num_elements() > 1 ? " near " : " = ",
                      steer.value);
    }
    const size_t count = trials_.records().size();
    for (size_t i = 0; i < count; ++i) {
      if (AreSame(inputs, trials_.trial(i).inputs)) return i;
    }
    ABSL_ASSIGN_OR_RETURN(const bool ran,
                          trials_.Explore({std::move(inputs), {}, std::move(description)}, {.is_weak = is_weak}));
    return ran ? std::optional(count) : std::nullopt;
  }

  absl::StatusOr<std::optional<size_t>> Try(const InputSizes& sizes, const Route& route) {
    absl::StatusOr<Inputs> inputs = MakeInputs(*model_, samples_[base_], sizes);
    if (!inputs.ok()) return std::nullopt;
    return Try(*std::move(inputs), route);
  }

  // Adds one steer after another to the routes so far, and keeps those that lead somewhere new. Both values of a flag
  // are always tried, since made-up inputs hit on one by chance.
  absl::Status FindRoutes() {
    constexpr size_t kMostRoutes = 8;
    Allowance allowance(trials_, 4);
    std::vector<std::array<Coverage, 2>> seen;
    std::vector<Route> found = {{}};
    for (size_t next = 0; next < found.size(); ++next) {
      for (const Steer& steer : clues_.steers) {
        Route route = found[next];
        if (std::ranges::count(route, steer.input, &Steer::input) > 0) continue;
        const bool is_flag = route.empty() && FindInput(steer.input)->type().dtype == DType::kBool;
        if (!(is_flag || HasUnreachedBody()) || !allowance.Take()) continue;
        route.push_back(steer);
        ABSL_ASSIGN_OR_RETURN(const std::optional<size_t> index, Try(trials_.trial(base_).inputs, route));
        if (!index || std::ranges::count(seen, trials_.records()[*index].coverage) > 0) continue;
        seen.push_back(trials_.records()[*index].coverage);
        if (found.size() < kMostRoutes) found.push_back(route);
        if (!trials_.records()[*index].is_weak && routes_.size() < kMostRoutes) routes_.push_back(route);
      }
    }
    // A branch that only a route reaches gets the other usual inputs too.
    for (const Route& route : routes_) {
      for (size_t i = 0; i < num_usual_; ++i) {
        if (i != base_ && allowance.Take()) ABSL_RETURN_IF_ERROR(Try(trials_.trial(i).inputs, route).status());
      }
    }
    const auto is_flag = [&](const Route& route) { return FindInput(route[0].input)->type().dtype == DType::kBool; };
    if (std::ranges::count_if(routes_, is_flag) < 2) routes_.insert(routes_.begin(), Route());
    return absl::OkStatus();
  }

  // Made-up inputs are chosen to be accepted, which may leave much of the model idle.
  absl::Status TryLivelierValues() {
    for (size_t i = num_usual_; i-- > 0;) {
      const Inputs positive = WithPositiveFloats(*model_, trials_.trial(i).inputs, trials_.saw_nan());
      const Inputs longer = WithFullLengths(*model_, positive);
      const std::string remark = AreSame(positive, trials_.trial(i).inputs) ? "" : ", floats between 0 and 1";
      std::optional<size_t> index;
      if (!AreSame(longer, positive)) {
        ABSL_ASSIGN_OR_RETURN(index, Try(longer, {}, remark + ", full lengths"));
      }
      if (!index) ABSL_RETURN_IF_ERROR(Try(positive, {}, remark).status());
    }
    return absl::OkStatus();
  }

  absl::Status TryEdgeSizes() {
    Allowance allowance(trials_, 10 * std::min<size_t>(routes_.size(), 2));
    for (const InputSizes& sizes : EdgeSizes(*model_, samples_[base_])) {
      for (const Route& route : routes_) {
        if (allowance.Take()) ABSL_RETURN_IF_ERROR(Try(sizes, route).status());
      }
    }
    return absl::OkStatus();
  }

  absl::Status TryComparedSizes() {
    Allowance allowance(trials_, 2);
    for (const int64_t size : clues_.sizes) {
      for (const InputSizes& sizes : SizesWith(*model_, samples_[base_], size)) {
        for (const Route& route : routes_) {
          if (HasUnreachedBody() && allowance.Take()) ABSL_RETURN_IF_ERROR(Try(sizes, route).status());
        }
      }
    }
    return absl::OkStatus();
  }

  const Model* model_;
  Trials trials_;
  Clues clues_;
  // What the first trials were made from.
  std::vector<Sample> samples_;
  size_t num_usual_ = 0;
  // The cheapest of those, which the later ones start from.
  size_t base_ = 0;
  std::vector<Route> routes_;
};

absl::StatusOr<Verification> RunTrials(const Model& original, const Model& changed, const std::optional<Inputs>& given,
                                       const SampleOptions& options) {
  auto verification = Guarded("compare the models", [&] { return Search(original, changed).Run(given, options); });
  // An interrupted run looks like one whose inputs the model rejects.
  ABSL_RETURN_IF_ERROR(Interruption::Check());
  return verification;
}

// `changed` between Casts from and to the element types of `original`, so that both take the same inputs.
absl::StatusOr<Model> WithInterfaceOf(const Model& original, const Model& changed) {
  Model model = changed.Clone();
  model.defaults = original.defaults;
  Graph& graph = *model.graph;
  for (Value* input : graph.inputs()) {
    const DType dtype = original.graph->inputs()[input->index()]->type().dtype;
    if (dtype != input->type().dtype) ABSL_RETURN_IF_ERROR(RetypeInput(graph, input, dtype));
  }
  Values outputs;
  for (Value* output : graph.outputs()) {
    const DType dtype = original.graph->outputs()[outputs.size()]->type().dtype;
    const bool is_converted = IsFloat(dtype) && IsFloat(output->type().dtype) && dtype != output->type().dtype;
    outputs.push_back(is_converted ? Builder(graph).Add(ops::Cast{dtype}, output) : output);
  }
  graph.SetOutputs(std::move(outputs), graph.output_names());
  return model;
}

}  // namespace

absl::StatusOr<Verification> VerifyOutputs(const Model& original, const Model& changed, const VerifyOptions& options) {
  ABSL_RETURN_IF_ERROR(CheckLimits(*changed.graph, options.limits));
  ABSL_RETURN_IF_ERROR(CheckLimits(*original.graph, options.limits));
  const WorkLimit limit(options.limits);
  if (!options.converts_interface) return RunTrials(original, changed, options.given, options.sample);
  ABSL_ASSIGN_OR_RETURN(const Model adapted, WithInterfaceOf(original, changed));
  return RunTrials(original, adapted, options.given, options.sample);
}

}  // namespace graphopt
