// The passes about gradients that every model goes through.
#pragma once

#include <string_view>

#include "graphopt/passes/pass.h"

namespace graphopt {

// It must come before any other, since ONNX's Gradient refers to values by name.
Pass ExpandGradientOpsPass();
// These two make ops that ONNX lacks, so they do nothing to a model whose target is a file.
Pass RecognizeGradientsPass();
Pass SplitBatchNormPass();

namespace autodiff {

// The output, input or result of that name; null if there is none.
Value* FindValue(const Graph& graph, std::string_view name);

}  // namespace autodiff
}  // namespace graphopt
