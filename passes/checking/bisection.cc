#include "passes/checking/bisection.h"

#include "graphopt/ir/onnx.h"
#include "ir/eval/work.h"
#include "ir/onnx/encoding/data_set.h"
#include "ir/support/interruption.h"

namespace graphopt {

namespace fs = std::filesystem;

absl::StatusOr<Bisection> BisectPipeline(const Model& model, const Pipeline& pipeline, PassOptions passes,
                                         const VerifyOptions& options) {
  const WorkLimit limit(options.limits);
  Model optimized = model.Clone();
  ABSL_RETURN_IF_ERROR(PassManager(optimized, passes).Run(pipeline));
  ABSL_ASSIGN_OR_RETURN(const Verification verification, VerifyOutputs(model, optimized, options));
  if (verification.mismatch.empty()) return Bisection{.gaps = verification.gaps};
  const Trial& trial = verification.trials.back();
  ABSL_ASSIGN_OR_RETURN(const Baseline baseline, Baseline::Record(model, trial.inputs, trial.forcing));
  passes.observers.clear();
  ABSL_ASSIGN_OR_RETURN(std::optional<Culprit> culprit, BisectRewrites(model, baseline, pipeline, passes));
  ABSL_RETURN_IF_ERROR(Interruption::Check());
  if (culprit) absl::StrAppend(&culprit->mismatch, ", on ", trial.description);
  return Bisection{std::move(culprit), verification.mismatch};
}

absl::StatusOr<Bisection> BisectEngine(const Model& model, const Engine& engine, const VerifyOptions& options) {
  const WorkLimit limit(options.limits);
  // The trials that would tell the model from another lead through all of it.
  ABSL_ASSIGN_OR_RETURN(const Verification verification, VerifyOutputs(model, model, options));
  for (const Trial& trial : verification.trials) {
    ABSL_ASSIGN_OR_RETURN(const Baseline baseline, Baseline::Record(model, trial.inputs, trial.forcing));
    ABSL_ASSIGN_OR_RETURN(const Model pinned, baseline.Pin(model, trial.inputs));
    absl::StatusOr<std::optional<Culprit>> culprit = BisectNodes(pinned, trial.inputs, engine);
    ABSL_RETURN_IF_ERROR(Interruption::Check());
    if (!culprit.ok()) return WithContext("on " + trial.description, culprit.status());
    if (!*culprit) continue;
    absl::StrAppend(&(*culprit)->mismatch, ", on ", trial.description);
    return Bisection{*std::move(culprit)};
  }
  return Bisection{.gaps = verification.gaps};
}

absl::Status SaveReproducer(const Reproducer& reproducer, const fs::path& folder) {
  const fs::path data_set = folder / "test_data_set_0";
  // An earlier reproducer may have had more inputs.
  std::error_code error;
  for (size_t i = reproducer.inputs.size(); fs::remove(data_set / absl::StrCat("input_", i, ".pb"), error);) ++i;
  ABSL_RETURN_IF_ERROR(WriteInputFiles(data_set, reproducer.model, reproducer.inputs));
  ABSL_RETURN_IF_ERROR(WriteOutputFiles(data_set, reproducer.model, reproducer.outputs));
  return SaveModel(reproducer.model, folder / "model.onnx");
}

}  // namespace graphopt
