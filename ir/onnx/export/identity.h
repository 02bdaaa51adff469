// A file gives a value a second name only with an Identity node, which does not take every type.
#pragma once

#include "graphopt/ir/type.h"

namespace graphopt {

// False for an unknown type, which may be a map.
bool HasIdentity(const Type& type, int opset);

}  // namespace graphopt
