#include "graphopt/ir/verifier.h"
#include "graphopt/passes/pass.h"
#include "ir/onnx/opsets/unknown_ops.h"
#include "ir/support/guard.h"
#include "ir/support/interruption.h"
#include "passes/rewrite/folding.h"

namespace graphopt {
namespace {

// Real models settle in a few rounds.
constexpr int kMaxRounds = 64;

constexpr const char* kTask = "optimize the model";

class VerifyingObserver final : public PassObserver {
 public:
  absl::Status AfterPass(const Pass& pass, const Model& model, bool changed) override {
    absl::Status status = changed ? Verify(*model.graph) : absl::OkStatus();
    if (status.ok()) return status;
    return absl::InternalError(absl::StrCat("pass ", pass.name, " broke the graph: ", status.message(),
                                            pass.is_required ? "" : "; leave it out with --skip " + pass.name));
  }
};

}  // namespace

PassManager::PassManager(Model& model, PassOptions options)
    : model_(&model),
      options_(std::move(options)),
      growth_left_(options_.max_growth ? *options_.max_growth : DefaultGrowth(*model.graph)) {
  // It has no state. It comes last, so that a broken graph is still dumped.
  static VerifyingObserver verifier;
  if (options_.verify) options_.observers.push_back(&verifier);
}

bool PassManager::Allows(std::string_view rule) const {
  return in_required_pass_ || (num_rewrites_ < options_.max_rewrites && !options_.skip.contains(rule));
}

absl::Status PassManager::Run(const Pipeline& pipeline) {
  for (const Phase& phase : pipeline) ABSL_RETURN_IF_ERROR(Run(phase));
  return absl::OkStatus();
}

absl::Status PassManager::Run(const Phase& phase) try {
  const size_t count = phase.passes.size();
  for (size_t step = 0, quiet = 0; phase.repeats ? quiet < count : step < count; ++step) {
    const Pass& pass = phase.passes[step % count];
    ABSL_ASSIGN_OR_RETURN(const bool changed, Run(pass));
    quiet = changed ? 0 : quiet + 1;
    if (changed && step > kMaxRounds * count) {
      return absl::InternalError(absl::StrCat("pass ", pass.name, " still changes the graph after ", kMaxRounds,
                                              " rounds; leave it out with --skip ", pass.name));
    }
  }
  return absl::OkStatus();
} catch (...) {
  return Caught(kTask);
}

absl::StatusOr<bool> PassManager::Run(const Pass& pass) try {
  if (!pass.is_required && options_.skip.contains(pass.name)) return false;
  for (PassObserver* observer : options_.observers) observer->BeforePass(pass, *model_);
  in_required_pass_ = pass.is_required;
  absl::StatusOr<bool> changed = Guarded(kTask, [&] { return RunOn(*model_->graph, pass); });
  in_required_pass_ = false;
  // An interrupted pass may have taken that for a reason to leave something undone.
  ABSL_RETURN_IF_ERROR(Interruption::Check());
  if (absl::IsInternal(changed.status()) || absl::IsUnknown(changed.status()))
    return WithContext("pass " + pass.name, changed.status());
  ABSL_RETURN_IF_ERROR(changed.status());
  for (PassObserver* observer : options_.observers) ABSL_RETURN_IF_ERROR(observer->AfterPass(pass, *model_, *changed));
  return changed;
} catch (...) {
  return Caught(kTask);
}

absl::StatusOr<bool> PassManager::RunOn(Graph& graph, const Pass& pass) {
  ABSL_ASSIGN_OR_RETURN(bool changed, pass.run(graph, *this));
  for (Node& node : graph.nodes()) {
    for (int i = 0; i < node.num_bodies() && !IsUnknown(node.op()); ++i) {
      ABSL_ASSIGN_OR_RETURN(const bool body_changed, RunOn(graph.mutable_body(node, i), pass));
      changed |= body_changed;
    }
  }
  return changed;
}

}  // namespace graphopt
