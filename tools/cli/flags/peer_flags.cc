#include "tools/cli/flags/peer_flags.h"

#include "tools/cli/exit_status.h"
#include "tools/cli/flags/peer_rewrites.h"
#include "tools/cli/output/terminal.h"

namespace graphopt::cli {
namespace {

enum class Takes : uint8_t { kNothing, kValue, kOptionalValue, kList };

struct IdleFlag {
  std::string_view name;
  Takes takes;
  std::string_view reason;
};

constexpr std::string_view kInfersAlways = "shapes are always inferred";
constexpr std::string_view kOwnTolerance = "the tolerance follows from the model's float types";
constexpr std::string_view kNoOnnxRuntime = "ONNX Runtime is not used";
constexpr std::string_view kNoProofs = "nothing is proven, but --verify compares the outputs";
constexpr std::string_view kSeeReport = "--report and --time-passes show what each pass did";

constexpr IdleFlag kIdleFlags[] = {
    {"--no-shape-infer", Takes::kNothing, kInfersAlways},
    {"--skip-shape-inference", Takes::kNothing, kInfersAlways},
    {"--enable-fuse-bn", Takes::kNothing, "batch normalizations are folded anyway"},
    {"--dynamic-input-shape", Takes::kNothing, "dynamic shapes need no flag"},
    {"--include-subgraph", Takes::kNothing, "subgraphs are always optimized"},
    {"--inline-functions", Takes::kNothing, "a model's own functions are always inlined"},
    {"--mutable-initializer", Takes::kNothing, "an input keeps its default anyway, unless --freeze-defaults is given"},
    {"--skip-schema-import", Takes::kNothing, "no schema is taken from Python"},
    {"--custom-lib", Takes::kValue, "unknown ops pass through, and --plugin adds ops"},
    {"--check-rtol", Takes::kValue, kOwnTolerance},
    {"--check-atol", Takes::kValue, kOwnTolerance},
    {"--input-fill", Takes::kValue, "inputs are made up to suit the model, unless --input gives them"},
    {"--certify", Takes::kNothing, kNoProofs},
    {"--no-certify", Takes::kNothing, kNoProofs},
    {"--enable-onnxruntime-optimization", Takes::kNothing, kNoOnnxRuntime},
    {"--providers", Takes::kList, kNoOnnxRuntime},
    {"--cuda", Takes::kNothing, kNoOnnxRuntime},
    {"--ort-profile", Takes::kOptionalValue, kNoOnnxRuntime},
    {"--merge-ort-profile", Takes::kNothing, kNoOnnxRuntime},
    {"--profile", Takes::kOptionalValue, kSeeReport},
    {"--node-reduction-plot", Takes::kOptionalValue, kSeeReport},
};

}  // namespace

void WarnOfIdleFlag(std::string_view flag, std::string_view reason) {
  Warn(absl::StrCat(flag, " has no effect here: ", reason));
}

FlagGroup PeerFlags::Flags() {
  std::optional<int64_t>* growth = &workspace_->pipeline_options.max_growth;
  std::vector<Flag> flags = {
      {"check_n", &check_n_},
      {"--model-check", &options_->verify},
      {"--model-check-inputs", &check_inputs_},
      {"--input-data-path", &input_files_},
      {"--overwrite-input-shape,--input-shapes", &workspace_->interface.shapes},
      {"--unused-output", &workspace_->interface.dropped_outputs},
      {"--dtype", &dtype_},
      {"--skip-fuse-bn", &skips_batch_norm_},
      {"--skip-constant-folding", &skips_folding_},
      {"--initializers-as-non-constants", &keeps_weights_},
      {.names = "--skip-optimization,--skip-optimizer,--skip-optimizations,--skip-fusion-patterns",
       .target = CommaSeparated{&skipped_},
       .implied = std::string(kAllPeerRewrites)},
      {"--enable-optimization", &enabled_},
      {.names = "--no-large-tensor", .target = Bytes{growth}, .implied = "1KB"},
      {"--size-threshold", Bytes{growth}},
      {"--save-as-external-data", &options_->save.external_data},
      {"--external-data-threshold", Bytes{&options_->most_inline_bytes}},
      {"--verbose", &workspace_->debug_options.time_passes},
      {"--graph-diff", &workspace_->debug_options.print_changed},
  };
  for (const auto& [name, takes, reason] : kIdleFlags) {
    Idle& idle = idle_.emplace_back();
    Flag& flag = flags.emplace_back(std::string(name), &idle.value);
    if (takes == Takes::kNothing) flag.target = &idle.is_set;
    if (takes == Takes::kList) flag.target = &idle.values;
    if (takes == Takes::kOptionalValue) flag.implied = "yes";
  }
  return {"", flags};
}

absl::Status PeerFlags::Apply() {
  for (size_t i = 0; i < idle_.size(); ++i) {
    const auto& [is_set, value, values] = idle_[i];
    if (is_set || !value.empty() || !values.empty()) WarnOfIdleFlag(kIdleFlags[i].name, kIdleFlags[i].reason);
  }
  options_->verify |= check_n_ > 0;
  ApplyInputs();
  ApplySkips();
  return ApplyType();
}

absl::Status PeerFlags::ApplyType() {
  for (const std::string& name : enabled_) {
    if (name == "float16_to_float32") {
      options_->float32 = true;
    } else {
      WarnOfIdleFlag("--enable-optimization " + Quoted(name), "there is no such rewrite, but --rules adds your own");
    }
  }
  if (dtype_ == "fp32" || dtype_ == "float32") {
    options_->float32 = true;
  } else if (dtype_ == "fp16" || dtype_ == "float16") {
    options_->float16 = options_->narrowing.float16_io = true;
  } else if (!dtype_.empty()) {
    return WrongUsage("--dtype takes fp16 or fp32, not ", Quoted(dtype_));
  }
  return absl::OkStatus();
}

// Both write NAME:FILE for our NAME=FILE.
void PeerFlags::ApplyInputs() {
  InputOptions& inputs = workspace_->inputs;
  for (const std::string& text : check_inputs_) (text.ends_with(".npy") ? input_files_ : inputs.shapes).push_back(text);
  for (std::string& text : input_files_) {
    if (const size_t colon = text.rfind(':'); colon != std::string::npos) text[colon] = '=';
    inputs.files.push_back(text);
  }
}

void PeerFlags::ApplySkips() {
  std::vector<std::string>& skip = workspace_->pipeline_options.skip;
  if (skips_batch_norm_) skip.emplace_back("fold-batch-norm");
  if (skips_folding_ || keeps_weights_) skip.emplace_back("fold-constants");
  // It would tie weights that happen to be equal.
  if (keeps_weights_) skip.emplace_back("cse");
  for (const std::string& name : skipped_) {
    const std::vector<std::string> ours = RewritesLike(name);
    if (ours.empty()) WarnOfIdleFlag("skipping " + Quoted(name), "there is no such rewrite; see graph-opt list rules");
    skip.insert(skip.end(), ours.begin(), ours.end());
  }
}

}  // namespace graphopt::cli
