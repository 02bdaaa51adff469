// Keeps exceptions within the library: allocation, some dependencies and a user's code report by them, and the public
// API does not.
#pragma once

#include <type_traits>

#include "graphopt/ir/status.h"

namespace graphopt {

// The exception that is being handled, as a failure. `task` completes "there is not enough memory to".
absl::Status Caught(const char* task);

// `action` returns a Status or a StatusOr.
template <typename Action>
std::invoke_result_t<Action> Guarded(const char* task, const Action& action) try {
  return action();
} catch (...) {
  return Caught(task);
}

}  // namespace graphopt
