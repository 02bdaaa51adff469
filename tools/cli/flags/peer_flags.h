// The flags that scripts written for onnxsim or onnxslim pass to `optimize`.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "tools/cli/flags/optimize_options.h"
#include "tools/cli/workspace.h"

namespace graphopt::cli {

class PeerFlags {
 public:
  PeerFlags(OptimizeOptions& options, Workspace& workspace) : options_(&options), workspace_(&workspace) {}

  // The help does not show them.
  FlagGroup Flags();
  // After parsing: turns them into our options, and warns of each that has no meaning here.
  absl::Status Apply();

 private:
  // What was given for a flag that has no meaning.
  struct Idle {
    bool is_set = false;
    std::string value;
    std::vector<std::string> values;
  };

  absl::Status ApplyType();
  void ApplyInputs();
  void ApplySkips();

  OptimizeOptions* options_;
  Workspace* workspace_;
  std::optional<int64_t> check_n_;
  bool skips_batch_norm_ = false;
  bool skips_folding_ = false;
  bool keeps_weights_ = false;
  std::string dtype_;
  std::vector<std::string> skipped_;
  std::vector<std::string> enabled_;
  std::vector<std::string> check_inputs_;
  std::vector<std::string> input_files_;
  std::deque<Idle> idle_;
};

// That of a flag which is accepted, but changes nothing.
void WarnOfIdleFlag(std::string_view flag, std::string_view reason);

}  // namespace graphopt::cli
