// The rules that turn ONNX's ops into this backend's, and choose their kernels.
#pragma once

#include "graphopt/passes/rule.h"

namespace graphopt::onednn {

// Conv, MatMul and Gemm become fused ops with nothing fused yet.
Rules SelectionRules();
Rules FusionRules();
Rules AlgorithmRules();

}  // namespace graphopt::onednn
