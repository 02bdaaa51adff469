// The shuffle of channels between grouped convolutions.
#pragma once

#include "graphopt/ir/dim.h"

namespace graphopt {

// The source of each channel, if one of each group of `size` comes in turn.
inline Sizes ShuffledChannels(int64_t groups, int64_t size) {
  Sizes sources(groups * size);
  for (int64_t i = 0; i < groups * size; ++i) sources[i] = i % groups * size + i / groups;
  return sources;
}

}  // namespace graphopt
