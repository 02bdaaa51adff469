// The ranks that Open MPI's mpirun has started. Its library is only loaded here, so nothing else needs it.
#pragma once

#include <memory>

#include "graphopt/ir/ranks.h"

namespace graphopt {

// Null for a process that is on its own. A process can join only once.
absl::StatusOr<std::shared_ptr<Ranks>> JoinMpi();

// This process's share of the cores that it may run on, among the ranks of its machine.
int CoresOfRank();

}  // namespace graphopt
