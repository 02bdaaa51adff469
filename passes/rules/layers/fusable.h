// The spellings that other runtimes look for, to fuse them.
#pragma once

#include "graphopt/ir/target.h"

namespace graphopt {

// Whether `node` is the scale, the start of the mask or one of the three first products of an attention as BERT's
// exporters write it, and the target fuses that.
bool IsInFusableAttention(const Node& node, const Target& target);

}  // namespace graphopt
