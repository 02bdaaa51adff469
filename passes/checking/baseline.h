// One run of a model on the reference interpreter, for its rewritten forms to be held to.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graphopt/ir/model.h"
#include "passes/checking/tolerance.h"
#include "passes/checking/transcript.h"

namespace graphopt {

class Baseline {
 public:
  struct Finding {
    // For each output of the model, unless its run ended early.
    std::vector<Comparison> outputs;
    // The first difference, which may be a failure to run; empty if there is none.
    std::string mismatch;
    Coverage coverage;
  };

  // The forcing applies to every model that is held to the result. `meter` counts and limits this run.
  static absl::StatusOr<Baseline> Record(const Model& model, std::vector<Datum> inputs, Forcing forcing = {},
                                         Meter* meter = nullptr);

  const std::vector<Datum>& inputs() const { return inputs_; }
  const std::map<std::string, Datum>& outputs() const { return outputs_; }
  const Coverage& coverage() const { return coverage_; }
  // As in Transcript::Run.
  const std::map<int, size_t>& compared() const { return compared_; }

  // Inputs and outputs are matched by name. Fails if there is no telling, as when the two differ in an unknown op.
  absl::StatusOr<Finding> Check(const Model& model) const;
  // How `model` differs, which includes any failure; empty if it does not.
  std::string Mismatch(const Model& model) const;

  // A model that does on its own what `model`, which may be a part of the recorded one, does when it is checked on
  // `inputs`: it is forced, and the results of its random and unknown nodes are constants.
  absl::StatusOr<Model> Pin(const Model& model, absl::Span<const Datum> inputs) const;

 private:
  absl::Status CheckUnknownOps(const Graph& graph) const;

  std::vector<Datum> inputs_;
  std::map<std::string, Datum> named_inputs_;
  std::map<std::string, Datum> outputs_;
  Forcing forcing_;
  Transcript transcript_;
  Coverage coverage_;
  std::map<int, size_t> compared_;
  // With the description of each node.
  std::vector<std::pair<Operator, std::string>> unknown_ops_;
  bool has_masked_row_ = false;
  double precision_ = 0;
  double cost_limit_ = 0;
};

}  // namespace graphopt
