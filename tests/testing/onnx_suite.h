// Runs ONNX's backend tests.
#pragma once

#include <functional>
#include <vector>

#include "graphopt/ir/model.h"

namespace graphopt::testing {

using Engine = std::function<absl::StatusOr<std::vector<Datum>>(const Model& model, const std::vector<Datum>& inputs)>;

// Every case must pass, except that those in tests/onnx_exceptions.txt must not. A random case could pass by
// chance, so one that is listed as such must give the right types instead. If $GRAPHOPT_CASES is set, only the cases
// whose names hold one of its comma-separated words are run.
void CheckOnnxSuite(const Engine& engine, bool compiles = true);

}  // namespace graphopt::testing
