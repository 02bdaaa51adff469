// The kernels that FusedConv::algorithm and FusedMatMul::algorithm name. Without a name, it is oneDNN's.
#pragma once

#include "lowering/fusion/fused_ops.h"

namespace graphopt::onednn {

inline constexpr std::string_view kWinograd = "winograd";
inline constexpr std::string_view kPanels = "panels";
inline constexpr std::string_view kNarrow = "narrow";
inline constexpr std::string_view kPatches = "patches";

}  // namespace graphopt::onednn
