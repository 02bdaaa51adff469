// Whether products round their factors to bfloat16.
#pragma once

#include <cstdint>

namespace graphopt::onednn {

// If they do, they multiply two neighbours along the depth at a time: by one instruction, or by two on floats.
enum class Pairs : uint8_t { kNone, kNative, kEmulated };

}  // namespace graphopt::onednn
