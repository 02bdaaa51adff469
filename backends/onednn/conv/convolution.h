// The algorithms for FusedConv other than oneDNN's. Each says whether it suits a node, or why not.
#pragma once

#include "backends/onednn/algorithms.h"
#include "backends/onednn/kernels.h"

namespace graphopt::onednn {

// What every kernel for a convolution or one of its gradients needs.
absl::Status SupportsConv(const Node& node);

// The first also takes a ConvTranspose or a ConvWeightGrad, and the second a ConvTranspose.
absl::Status SuitsWinograd(const Node& node);
Kernel CompileWinograd(const Node& node, const Target& target);
Kernel CompileWinogradWeightGrad(const Node& node, const Target& target);

// It wants its weights with channels last too.
absl::Status SuitsNarrowConv(const Node& node);
Kernel CompileNarrowConv(const Node& node, const Target& target);

absl::Status SuitsPanels(const Node& node);
Kernel CompilePanelConv(const Node& node, const Target& target);

absl::Status SuitsPatches(const Node& node);
Kernel CompilePatchConv(const Node& node, const Target& target);

}  // namespace graphopt::onednn
