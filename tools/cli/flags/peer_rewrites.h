// What the optimizers and patterns of onnxsim and onnxslim are called here.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace graphopt::cli {

// Stands for all of them, but for constant folding.
inline constexpr std::string_view kAllPeerRewrites = "all";

// The passes and rules that do the work of the peers' `name`, which may also be one of ours. Empty if none does.
std::vector<std::string> RewritesLike(std::string_view name);

}  // namespace graphopt::cli
