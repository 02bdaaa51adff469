// The inputs that the quantizer measures on: a program's own, a folder's, or else made-up ones.
#pragma once

#include "graphopt/passes/quantize.h"
#include "tools/cli/data/batches.h"

namespace graphopt::cli {

struct Calibration {
  CalibrationData data;
  // Such as "64 samples in batches of 4".
  std::string description;
};

// `model` and `inputs` must outlive the result.
absl::StatusOr<Calibration> OpenCalibration(const Model& model, BatchOptions folder, const InputOptions& inputs,
                                            const ModelLimits& limits, const ModelCompiler& compile);

}  // namespace graphopt::cli
