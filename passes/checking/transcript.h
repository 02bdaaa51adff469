// A run of one model, kept so that another can be given the same results wherever they would else differ by chance:
//  - An op such as ArgMax or Round turns a rounding error into a large one when it is close to a tie. A tolerance wide
//    enough for that would hide real faults.
//  - A random op draws anew.
//  - An op without a kernel has only made-up results.
// Results are handed on only where the operands match, so a fault before such a node still shows.
#pragma once

#include <cmath>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "passes/checking/forks.h"

namespace graphopt {

// Counts the elements that nodes read and write, and stops a run that goes over the limit.
struct Meter {
  double limit = HUGE_VAL;
  double spent = 0;
};

class Transcript {
 public:
  struct Run {
    std::vector<Datum> outputs;
    Coverage coverage;
    // By the place of an If: a hash of the numbers that were compared for its condition.
    std::map<int, size_t> compared;
    // How the operands of a random or unknown op differ from those recorded, which ends the run.
    std::string mismatch;
    // Whether a Softmax made NaN of a row that was masked altogether.
    bool has_masked_row = false;
    // The first results of each random or unknown node.
    std::map<const Node*, std::vector<Datum>> drawn;
  };

  absl::StatusOr<Run> Record(const Graph& graph, absl::Span<const Datum> inputs, double precision, Meter& meter);
  absl::StatusOr<Run> Replay(const Graph& graph, absl::Span<const Datum> inputs, double precision, Meter& meter) const;

 private:
  class Runner;
  class Recorder;
  class Replayer;

  struct Call {
    Operator op;
    std::string node;
    std::vector<std::shared_ptr<const Graph>> bodies;
    std::vector<Datum> operands;
    std::vector<Datum> results;
    int seed = 0;
  };

  // By the name of the op, in the order of the run.
  std::map<std::string, std::vector<Call>, std::less<>> calls_;
};

}  // namespace graphopt
