// The backend that runs every node on the reference interpreter.
#pragma once

#include <memory>

#include "graphopt/lowering/backend.h"

namespace graphopt {

std::shared_ptr<const Backend> ReferenceBackend();

}  // namespace graphopt
