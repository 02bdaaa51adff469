#include "tools/cli/flags/target_options.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "graphopt/ir/model.h"
#include "ir/onnx/opsets/conformance.h"
#include "tools/cli/exit_status.h"

namespace graphopt::cli {

FlagGroup TargetOptions::Flags() {
  return {"Target",
          {
              {"--target", &name, "NAME", "standard writes only ONNX's own ops, and onnxruntime its fused ones too."},
              {"--allow-ops", CommaSeparated{&allowed_ops}, "A,B", "Rewrites the model until it has only these ops."},
              {"--allow-rank", &allowed_rank, "N", "Rewrites it until no tensor has more than N axes.", 4},
              {"--int32", &int32, "", "Computes in int32 in place of int64, wherever ONNX allows it."},
          }};
}

absl::StatusOr<std::optional<Target>> TargetOptions::ToTarget() const {
  if (name.empty() && allowed_ops.empty() && !allowed_rank && !int32) return std::nullopt;
  if (!name.empty() && name != "standard" && name != "onnxruntime")
    return WrongUsage("--target is standard or onnxruntime, not ", Quoted(name));
  Target target = Target::OnnxRuntime();
  if (!name.empty()) target = name == "standard" ? Target::Onnx() : Target::OnnxRuntimeOnly();
  // That form is as standard as any, and all runtimes take it.
  target.spellings.attention_masks_have_rows = true;
  // An accelerator's toolchain is not ONNX Runtime.
  if (name.empty() && !allowed_ops.empty())
    target.check = nullptr, target.spellings = {.attention_masks_have_rows = true};
  target.restrictions = {.max_rank = allowed_rank, .avoids_int64 = int32};
  for (std::string_view op : allowed_ops) {
    if (!absl::StartsWith(op, "ai.onnx.ml.")) op = absl::StripPrefix(op, "ai.onnx.");
    if (!absl::StrContains(op, '.') && !FindSchema("", std::string(op), kLatestOpset))
      return WrongUsage("--allow-ops: ONNX has no op ", Quoted(op), "; name that of another domain as domain.Op");
    target.restrictions.ops.emplace(op);
  }
  return target;
}

}  // namespace graphopt::cli
