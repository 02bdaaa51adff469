// The kernels for convolutions other than oneDNN's. Each says whether it suits a node, or why not.
#pragma once

#include "backends/onednn/algorithms.h"
#include "backends/onednn/kernels.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::onednn {

// SuitsWinograd also takes a ConvTranspose or a ConvWeightGrad, and CompileWinograd a ConvTranspose.
absl::Status SuitsWinograd(const Node& node);
Kernel CompileWinograd(const Node& node, const CompileContext& context);
Kernel CompileWinogradWeightGrad(const Node& node, const CompileContext& context);

// The narrow kernel wants its weights with channels last too.
absl::Status SuitsNarrowConv(const Node& node);
Kernel CompileNarrowConv(const Node& node, const CompileContext& context);

absl::Status SuitsPanels(const Node& node);
Kernel CompilePanelConv(const Node& node, const CompileContext& context);

// For the geometries of a ConvTranspose and of a ConvWeightGrad on which oneDNN is slow.
absl::Status TransposeNeedsPanels(const Node& node);
Kernel CompilePanelTranspose(const Node& node, const CompileContext& context);
absl::Status WeightGradNeedsPanels(const Node& node);
Kernel CompilePanelWeightGrad(const Node& node, const CompileContext& context);

// For a FusedConv or a ConvTranspose.
absl::Status SuitsSignalConv(const Node& node);
Kernel CompileSignalConv(const Node& node, const CompileContext& context);

absl::Status SuitsSignalWinograd(const Node& node);
Kernel CompileSignalWinograd(const Node& node, const CompileContext& context);

absl::Status SuitsBands(const Node& node);
// Whether that kernel takes its image row-major, rather than with channels last.
bool ReadsPlanes(const Node& node);
Kernel CompileBandConv(const Node& node, const CompileContext& context);

absl::Status SuitsPatches(const Node& node);
// The same where the panel kernel rounds to bfloat16, which oneDNN's does not.
absl::Status SuitsPatchesOfPairs(const Node& node);
Kernel CompilePatchConv(const Node& node, const CompileContext& context);

}  // namespace graphopt::onednn
