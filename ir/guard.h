// Keeps exceptions within the library: allocation and some dependencies report by them, and the public API does not.
#pragma once

#include <new>
#include <stdexcept>
#include <type_traits>

#include "graphopt/ir/status.h"

namespace graphopt {

// `action` returns a Status or a StatusOr. `task` completes "there is not enough memory to".
template <typename Action>
std::invoke_result_t<Action> Guarded(const char* task, const Action& action) try {
  return action();
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError(absl::StrCat("there is not enough memory to ", task));
} catch (const std::length_error&) {
  return absl::ResourceExhaustedError(absl::StrCat("there is not enough memory to ", task));
} catch (const std::exception& error) {
  return absl::UnknownError(error.what());
}

}  // namespace graphopt
