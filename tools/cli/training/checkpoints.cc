#include "tools/cli/training/checkpoints.h"

#include "ir/support/files.h"
#include "tools/cli/output/terminal.h"

namespace graphopt::cli {
namespace {

constexpr auto kDefaultInterval = std::chrono::minutes(5);

}  // namespace

FlagGroup CheckpointOptions::Flags() {
  return {"Checkpoints",
          {
              {"--checkpoint", &path, "FILE", "Where they go, also on Ctrl-C. The default is OUT.ckpt."},
              {"--checkpoint-every", &every, "N", "Writes one every N steps. The default is every five minutes.", 1},
              {"--resume", &resumed, "FILE", "Goes on from this checkpoint, exactly as its run would have."},
          }};
}

Checkpoints::Checkpoints(CheckpointOptions options, const std::string& output, bool has_files)
    : options_(std::move(options)),
      path_(options_.path.empty() ? output + ".ckpt" : options_.path),
      has_files_(has_files) {}

absl::Status Checkpoints::Start(Trainer& trainer) {
  if (!has_files_) return absl::OkStatus();
  if (!options_.path.empty()) ABSL_RETURN_IF_ERROR(OutputFile(path_).Flush());
  if (options_.resumed.empty()) {
    if (std::error_code error; std::filesystem::exists(path_, error))
      Warn(absl::StrCat("this run may replace ", Quoted(path_), "; to go on from it instead, pass it to --resume"));
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const Checkpoint checkpoint, LoadCheckpoint(options_.resumed));
  ABSL_RETURN_IF_ERROR(WithContext(Quoted(options_.resumed), trainer.Resume(checkpoint)));
  last_good_path_ = options_.resumed;
  last_good_step_ = checkpoint.num_steps;
  return absl::OkStatus();
}

absl::Status Checkpoints::BeforeStep(const Trainer& trainer) {
  const bool is_due = options_.every ? trainer.num_steps() % *options_.every == 0
                                     : std::chrono::steady_clock::now() >= last_time_ + kDefaultInterval;
  if (!has_files_ || !is_due || trainer.num_steps() == last_good_step_) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(pending_, trainer.TakeCheckpoint());
  return absl::OkStatus();
}

// A full disk is no reason to give up the run: there may be room again by its end.
void Checkpoints::AfterStep() {
  if (!pending_) return;
  if (const absl::Status status = Write(*pending_); !status.ok()) Warn(status.message());
  pending_.reset();
}

absl::Status Checkpoints::Save(const Trainer& trainer) {
  if (!has_files_) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Checkpoint checkpoint, trainer.TakeCheckpoint());
  return Write(checkpoint);
}

absl::Status Checkpoints::Finish(const Trainer& trainer) {
  return !options_.path.empty() || options_.every || last_good_path_ == path_ ? Save(trainer) : absl::OkStatus();
}

std::string Checkpoints::DescribeLastGood() const {
  if (last_good_path_.empty()) return "no checkpoint was written";
  return absl::StrCat("the checkpoint of step ", last_good_step_, " is kept in ", Quoted(last_good_path_));
}

absl::Status Checkpoints::Write(const Checkpoint& checkpoint) {
  const absl::Status status = SaveCheckpoint(checkpoint, path_);
  last_time_ = std::chrono::steady_clock::now();
  if (status.ok()) {
    last_good_path_ = path_;
    last_good_step_ = checkpoint.num_steps;
  }
  return status;
}

}  // namespace graphopt::cli
