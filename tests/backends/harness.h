// Holds a backend against the reference interpreter.
#pragma once

#include <string>

#include "graphopt/lowering/executable.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {

struct KernelCheck {
  // Some step's implementation must hold this text.
  std::string implementation;
  bool allow_fallback = false;
  double tolerance = 1e-4;
  int opset = kLatestOpset;
  std::set<std::string, std::less<>> skip;
  // Whether the inputs start with NaN, infinities and the ends of their types' ranges.
  bool has_special_inputs = false;
};

// Runs a graph in ONNX's text syntax on each backend, on seeded inputs. Inputs named const_* and positive_* become
// seeded constants. Returns the last plan. The last backend also runs it with symbols for most dims.
PlanSummary CheckBackends(const std::string& text, const KernelCheck& check,
                          const std::vector<std::shared_ptr<const Backend>>& backends);

inline int64_t CountSteps(const PlanSummary& plan, std::string_view op) {
  return std::ranges::count(plan.steps, op, &StepInfo::op);
}

// On the oneDNN backend, with 1, 2 and 3 threads.
PlanSummary CheckOnednn(const std::string& text, const KernelCheck& check = {});

// The same with vectors of each width that this CPU has.
void CheckOnEachTarget(const std::string& text, const KernelCheck& check);

}  // namespace graphopt::testing
