// Sizes in whole tiles, vectors or groups. Nothing here is negative.
#pragma once

#include <cstdint>

namespace graphopt {

inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

}  // namespace graphopt
