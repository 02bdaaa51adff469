// Gathers the updates of a training step into one node, which a backend runs in one launch.
#pragma once

#include "graphopt/passes/pass.h"

namespace graphopt {

Pass MergeUpdatesPass();

}  // namespace graphopt
