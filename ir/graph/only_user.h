// Looking from a value to what reads it.
#pragma once

#include "graphopt/ir/graph.h"

namespace graphopt {

// Null unless `value` has exactly one use.
inline const Node* OnlyUser(const Value* value) {
  return value->num_uses() == 1 ? &(*value->uses().begin()).user() : nullptr;
}

}  // namespace graphopt
