// Passes that give a tensor a StridedLayout within a larger one, so that a Concat or a Split has nothing to copy. They
// are for Backend::Stage::kFinal, in the host's memory.
#pragma once

#include <functional>

#include "graphopt/passes/pass.h"

namespace graphopt {

// Whether the kernel of a node copes if this operand or result is a part of a tensor that is longer along `axis`.
using TakesPartOf = std::function<bool(const Node&, const Value&, int64_t axis)>;

// For each operand of a Concat that nothing else reads. The plan then has its producer write into the Concat's result.
Pass ConcatInPlacePass(TakesPartOf takes_part);

// For all results of a Split or for none. The backend must then compile the Split as a view.
Pass SplitInPlacePass(TakesPartOf takes_part);

}  // namespace graphopt
