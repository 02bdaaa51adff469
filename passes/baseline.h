// The outputs of a model on the reference interpreter, for its rewritten forms to be held to.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graphopt/ir/model.h"
#include "ir/compare.h"

namespace graphopt {

// Whether the node's results jump as its float operands move.
bool Decides(const Node& node);

// Rounding errors grow with the largest numbers of a tensor, so the tolerance is `precision` times those.
Comparison CompareAtScale(const Datum& actual, const Datum& expected, double precision);

// What reordering the arithmetic of `graph` may cost, going by the narrowest float type that it computes in.
double PrecisionOf(const Graph& graph);

// An op such as ArgMax or Round turns a rounding error into a large one when it is close to a tie. A tolerance wide
// enough for that would hide real faults. So where the other model has the same op on operands that match, it is given
// the results that were recorded, and the tolerance stays narrow.
class Baseline {
 public:
  static absl::StatusOr<Baseline> Record(const Model& model, std::vector<Datum> inputs);

  const std::vector<Datum>& inputs() const { return inputs_; }
  // How `model` differs, which includes failing to run; empty if it does not.
  std::string Mismatch(const Model& model) const;
  // A comparison for each output of `model`. Inputs and outputs are matched by name.
  absl::StatusOr<std::vector<Comparison>> Check(const Model& model) const;

 private:
  struct Decision {
    Operator op;
    std::vector<Datum> operands;
    std::vector<Datum> results;
  };

  std::vector<Datum> inputs_;
  std::map<std::string, Datum> named_inputs_;
  std::map<std::string, Datum> outputs_;
  std::vector<Decision> decisions_;
  double precision_ = 0;
};

}  // namespace graphopt
