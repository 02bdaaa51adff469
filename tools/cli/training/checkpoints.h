// Keeps the checkpoint file of a training run up to date, and good.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "graphopt/lowering/trainer.h"
#include "tools/cli/flags/arguments.h"

namespace graphopt::cli {

struct CheckpointOptions {
  std::string path;
  std::optional<int64_t> every;
  std::string resumed;

  FlagGroup Flags();
};

class Checkpoints {
 public:
  // The file is beside `output` unless the options name one. Of several ranks, only one `has_files`.
  Checkpoints(CheckpointOptions options, const std::string& output, bool has_files);

  const std::string& path() const { return path_; }

  // Resumes if the options say so.
  absl::Status Start(Trainer& trainer);
  // A checkpoint that is due is taken before a step and written after it, once its weights have given a finite loss.
  absl::Status BeforeStep(const Trainer& trainer);
  void AfterStep();
  // Writes one now.
  absl::Status Save(const Trainer& trainer);
  // The same, if the user has asked for checkpoints or this run has written one.
  absl::Status Finish(const Trainer& trainer);

  // What a user whose run has failed can go on from, as a clause.
  std::string DescribeLastGood() const;

 private:
  absl::Status Write(const Checkpoint& checkpoint);

  CheckpointOptions options_;
  std::string path_;
  bool has_files_;
  std::optional<Checkpoint> pending_;
  std::chrono::steady_clock::time_point last_time_ = std::chrono::steady_clock::now();
  // Empty if there is none.
  std::string last_good_path_;
  int64_t last_good_step_ = 0;
};

}  // namespace graphopt::cli
