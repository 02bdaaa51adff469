// Compares the bodies that no input has led to, by forcing the conditions of both models.
#pragma once

#include "passes/checking/trials.h"

namespace graphopt {

// Repeats earlier trials with one more condition forced, until each body that can be reached this way has run.
absl::Status ForceUnreachedBodies(Trials& trials);

}  // namespace graphopt
