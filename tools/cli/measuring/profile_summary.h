// Where the time of some runs went.
#pragma once

#include <chrono>
#include <cmath>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graphopt/lowering/executable.h"
#include "tools/cli/measuring/roofline.h"
#include "tools/cli/output/json.h"

namespace graphopt::cli {

using Clock = std::chrono::steady_clock;

class ProfileSummary {
 public:
  // A step, or all steps of an op. Times are in milliseconds, and counts and totals are over all runs.
  struct Row {
    StepInfo step;
    int64_t calls = 0;
    // The calls that ran on the interpreter, and on one of oneDNN's unoptimized kernels.
    int64_t fallbacks = 0;
    int64_t slow_kernels = 0;
    double total = 0;
    double min = HUGE_VAL;
    double max = 0;
    // The least that `total` could be, and how much of that is set by arithmetic. Only MeasureLimits gives them.
    double limit = 0;
    double arithmetic_limit = 0;

    void Add(const Row& other);
  };

  void AddRun(Clock::time_point start, Clock::time_point end, const Profile& profile);
  // After the last run. The tables then have each row's share of its limit.
  absl::Status MeasureLimits(const std::shared_ptr<const Backend>& backend);

  // In the order in which they ran.
  const std::vector<Row>& steps() const { return steps_; }
  // Slowest first.
  std::vector<Row> Ops() const;

  void PrintOps() const;
  void PrintSteps() const;
  Json ToJson() const;
  // The first runs, in the Trace Event format that Perfetto reads.
  Json ToTrace() const;

 private:
  struct Run {
    Clock::time_point start;
    Clock::time_point end;
    Profile profile;
  };

  // What the runs took beside their steps.
  double Overhead() const;
  std::string Share(double total) const;
  // The title of the column of limits, which is empty without them.
  std::string LimitTitle() const { return roofline_ ? ">of its limit" : ""; }

  int64_t runs_ = 0;
  double total_ = 0;
  std::vector<Row> steps_;
  std::unordered_map<std::shared_ptr<const StepInfo>, size_t> places_;
  std::vector<Run> first_runs_;
  std::optional<Roofline> roofline_;
};

}  // namespace graphopt::cli
