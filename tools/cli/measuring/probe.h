// Small models that say something about a backend, and the time that a model's steps take.
#pragma once

#include "graphopt/lowering/executable.h"
#include "lowering/placement/transfers.h"

namespace graphopt::cli {

// `graph` is in ONNX's text syntax, and its inputs named const_* become seeded weights.
absl::StatusOr<Model> ProbeModel(std::string_view graph);

inline bool IsTransfer(const StepInfo& step) {
  return step.op == ToDevice::kInfo.name || step.op == ToHost::kInfo.name;
}

// In seconds, of the fastest of a few runs. `steps` leaves out transfers.
struct BestRun {
  double call = 0;
  double steps = 0;
  Profile profile;
  std::vector<Datum> outputs;
};

absl::StatusOr<BestRun> RunBest(const Model& model, const std::shared_ptr<const Backend>& backend,
                                absl::Span<const Datum> inputs);

}  // namespace graphopt::cli
