#include "tools/cli/data/calibration.h"

#include "tools/cli/exit_status.h"

namespace graphopt::cli {
namespace {

absl::StatusOr<Inputs> ReadBatch(const Model& model, const std::map<std::string, Datum>& batch) {
  for (const Value* input : model.graph->inputs()) {
    if (!batch.contains(input->name()) && !model.defaults.contains(input->name()))
      return Invalid("input ", Quoted(input->name()), " was not given");
  }
  ABSL_ASSIGN_OR_RETURN(const std::optional<Inputs> inputs, ReadInputs(model, {.data = batch}));
  return inputs.value_or(Inputs(model.graph->inputs().size()));
}

}  // namespace

absl::StatusOr<Calibration> OpenCalibration(const Model& model, BatchOptions folder, const InputOptions& inputs,
                                            const ModelLimits& limits, const ModelCompiler& compile) {
  if (!inputs.batches.empty()) {
    if (!folder.folder.empty()) return WrongUsage("give data or data_dir, not both");
    const auto read = [&](int64_t batch) -> absl::StatusOr<Inputs> {
      const absl::StatusOr<Inputs> given = ReadBatch(model, inputs.batches[batch]);
      return given.ok() ? given : WithContext(absl::StrCat("batch ", batch), given.status());
    };
    return Calibration{{std::ssize(inputs.batches), read},
                       absl::StrCat(inputs.batches.size(), inputs.batches.size() == 1 ? " batch" : " batches")};
  }
  if (!folder.folder.empty()) {
    folder.usual_batch_size = 4;
    ABSL_ASSIGN_OR_RETURN(Batches opened, Batches::Open(model, folder));
    const auto batches = std::make_shared<Batches>(std::move(opened));
    return Calibration{{batches->per_epoch(), [batches](int64_t batch) { return batches->ForStep(batch); },
                        [batches](int64_t batch) { return batches->SourceOf(batch); }},
                       batches->Describe()};
  }
  ABSL_ASSIGN_OR_RETURN(const ModelRunner run, compile(model));
  Inputs made_up;
  const absl::Status status =
      WithInputs(model, inputs, limits, [&](const Inputs& tried) { return run(made_up = tried).status(); });
  if (!status.ok())
    return Invalid("it does not run on made-up inputs (", status.message(), "); give some with --data-dir");
  return Calibration{{1, [made_up](int64_t /*batch*/) { return made_up; }},
                     "made-up inputs; --data-dir measures on yours"};
}

}  // namespace graphopt::cli
