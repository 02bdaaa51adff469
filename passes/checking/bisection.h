// The whole of `graph-opt bisect`: finds inputs on which outputs go wrong, and then the step at fault.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "passes/checking/culprit.h"
#include "passes/checking/verification.h"

namespace graphopt {

struct Bisection {
  std::optional<Culprit> culprit;
  // Not empty, without a culprit, if the outputs differed once and then no more.
  std::string mismatch;
  // What was not put to the test.
  std::vector<std::string> gaps;
};

// Among the rewrites of `pipeline`. The observers of `passes` see only its first run.
absl::StatusOr<Bisection> BisectPipeline(const Model& model, const Pipeline& pipeline, PassOptions passes,
                                         const VerifyOptions& options = {});

// Among the nodes that `engine` runs.
absl::StatusOr<Bisection> BisectEngine(const Model& model, const Engine& engine, const VerifyOptions& options = {});

// In the layout of ONNX's backend tests.
absl::Status SaveReproducer(const Reproducer& reproducer, const std::filesystem::path& folder);

}  // namespace graphopt
