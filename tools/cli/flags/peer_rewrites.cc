#include "tools/cli/flags/peer_rewrites.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "graphopt/passes/pipelines.h"
#include "passes/manager/selection.h"

namespace graphopt::cli {
namespace {

// Names of theirs, and the names of ours that each of them stands for.
constexpr std::pair<std::string_view, std::string_view> kCounterparts[] = {
    {"constant_folding", "fold-constants"},
    {"subexpression_elimination weight_tying eliminate_common_subexpression eliminate_duplicate_initializer", "cse"},
    {"eliminate_deadend eliminate_unused_initializer", "dead-code"},
    {"eliminate_identity", "remove-identity"},
    {"eliminate_nop_cast", "remove-no-op-cast"},
    {"eliminate_nop_dropout", "remove-dropout"},
    {"eliminate_nop_pad", "remove-no-op-pad"},
    {"eliminate_nop_flatten eliminate_nop_expand eliminate_nop_reshape", "remove-no-op-reshape shorten-axis-chain"},
    {"eliminate_nop_transpose", "remove-no-op-transpose shorten-axis-chain"},
    {"eliminate_nop_concat eliminate_nop_split", "remove-lone-part"},
    {"eliminate_nop_with_unit", "remove-neutral-operand"},
    {"eliminate_consecutive_idempotent_ops", "remove-repeat merge-clips"},
    {"eliminate_if_with_const_cond", "inline-constant-if"},
    {"eliminate_shape_gather eliminate_slice_after_shape eliminate_shape_op", "fold-known-contents share-shapes"},
    {"rewrite_where", "remove-negated-choice"},
    {"fuse_consecutive_concats EliminationConcat", "flatten-concat remove-lone-part"},
    {"fuse_consecutive_slices EliminationSlice", "merge-slices"},
    {"fuse_consecutive_transposes EliminationTranspose", "merge-transposes shorten-axis-chain move-transposes"},
    {"fuse_consecutive_squeezes fuse_consecutive_unsqueezes fuse_consecutive_squeeze_unsqueeze EliminationUnsqueeze "
     "EliminationReshape EliminationTransposeViewTranspose EliminationTransposeAsReshape",
     "shorten-axis-chain merge-reshapes"},
    {"fuse_concat_into_reshape FusionConcatReshape EliminationReshapeAs", "fix-reshape-target"},
    {"fuse_consecutive_reduce_unsqueeze FusionReduce", "fold-reshape-into-reduction"},
    {"fuse_bn_into_conv FusionConvBN FusionConvTransposeBN", "fold-batch-norm"},
    {"fuse_add_bias_into_conv FusionConvAdd FusionConvTransposeAdd FusionGemmAdd", "fold-shift"},
    {"FusionConvMul FusionConvTransposeMul FusionGemmMul", "fold-scale"},
    {"fuse_matmul_add_bias_into_gemm FusionGemm", "fold-add-into-gemm"},
    {"fuse_transpose_into_gemm", "fold-transpose-into-gemm"},
    {"fuse_pad_into_conv FusionPadConv", "fold-pad-into-conv"},
    {"fuse_pad_into_pool", "fold-pad-into-average-pool fold-pad-into-max-pool"},
    {"FusionGelu", "recognize-gelu"},
};

// Each rule of the default pipeline, and each pass that has none.
std::vector<std::string> DefaultRewrites() {
  std::vector<std::string> names;
  for (const Pass& pass : PassesOf(DefaultPipeline())) {
    if (pass.rules.empty()) names.push_back(pass.name);
    for (const Rule& rule : pass.rules) names.push_back(rule.name);
  }
  return names;
}

bool IsIn(std::string_view names, std::string_view name) {
  const std::vector<std::string_view> each = absl::StrSplit(names, ' ');
  return std::ranges::count(each, name) > 0;
}

// Whether our rewrite is part of the peers' group of that name.
bool BelongsTo(std::string_view group, std::string_view ours) {
  const bool folds = IsIn("fold-constants fold-known-contents fold-subgraphs dead-code", ours);
  const bool removes = ours.starts_with("remove-");
  if (group == kAllPeerRewrites) return !folds;
  if (group == "dead_node_elimination") return removes;
  if (group == "graph_fusion") return !folds && !removes && ours != "cse";
  return group == ours;
}

}  // namespace

std::vector<std::string> RewritesLike(std::string_view name) {
  for (const auto& [theirs, ours] : kCounterparts) {
    if (IsIn(theirs, name)) return absl::StrSplit(ours, ' ');
  }
  std::vector<std::string> names = DefaultRewrites();
  std::erase_if(names, [&](const std::string& ours) { return !BelongsTo(name, ours); });
  return names;
}

}  // namespace graphopt::cli
