// Runs two models on one set of inputs after another, and keeps what that has shown.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "passes/checking/verification.h"

namespace graphopt {

class Trials {
 public:
  // What the run of Verification::trials with the same index did.
  struct Record {
    // In the original model and in the changed one.
    std::array<Coverage, 2> coverage;
    double cost = 0;
    // An empty or a uniform tensor hides most faults.
    bool is_weak = false;
  };

  // Both must outlive this.
  Trials(const Model& original, const Model& changed);

  const Model& model(int side) const { return *models_[side]; }
  const std::vector<Record>& records() const { return records_; }
  const Trial& trial(size_t index) const { return verification_.trials[index]; }
  bool has_mismatch() const { return !verification_.mismatch.empty(); }
  bool saw_nan() const { return saw_nan_; }
  // By all runs of the original, those that failed included.
  double spent() const { return spent_; }
  // Whether the body has run, or has run in a trial that is not weak.
  bool Covers(int side, int place, int body, bool well = false) const;

  // For inputs that the original is meant to take. kInvalidArgument says that it does not.
  absl::Status Compare(Trial trial);

  // Runs one model alone, within the limits that a guess is held to.
  absl::StatusOr<Baseline> RunGuess(int side, const Trial& trial);

  struct Guess {
    bool is_weak = false;
    // Whether a mismatch could come from the way that the run was set up.
    bool may_mislead = false;
  };
  // For a guess, on which the original may fail or never end. Returns whether it gave evidence. Does nothing after a
  // mismatch.
  absl::StatusOr<bool> Explore(Trial trial, Guess guess);

  // Fails if there was no evidence.
  absl::StatusOr<Verification> Finish(bool inputs_are_made_up);

 private:
  absl::StatusOr<bool> Judge(const Baseline& baseline, Trial trial, Guess guess, double cost);
  void NameUnreachedBodies(int side);

  std::array<const Model*, 2> models_;
  Verification verification_;
  std::vector<Record> records_;
  // By output name, over all runs of the original.
  std::map<std::string, NanCount> counts_;
  bool saw_nan_ = false;
  double spent_ = 0;
  double largest_cost_ = 0;
};

}  // namespace graphopt
