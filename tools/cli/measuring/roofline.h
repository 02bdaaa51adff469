// The least time that a step could take, going by the best rates that its backend reaches on this machine.
#pragma once

#include <map>

#include "graphopt/lowering/executable.h"

namespace graphopt::cli {

class Roofline {
 public:
  // In seconds. The two may overlap, so the limit is the larger.
  struct Floor {
    double arithmetic = 0;
    double memory = 0;

    double limit() const { return std::max(arithmetic, memory); }
  };

  // Measures the rates that `steps` depend on. They are those of one model, whose weights share the caches.
  static absl::StatusOr<Roofline> Measure(const std::shared_ptr<const Backend>& backend,
                                          absl::Span<const StepInfo> steps);

  Floor FloorOf(const StepInfo& step) const;
  // The rates, for people.
  std::string Describe() const;

 private:
  // All rates are per second, and 0 where no step needs them.
  double multiply_adds_ = 0;
  double all_weights_ = 0;
  double weight_bytes_ = 0;
  // By the most bytes that a step reads and writes, since fewer fit a nearer cache.
  std::map<double, double> other_bytes_;
};

}  // namespace graphopt::cli
