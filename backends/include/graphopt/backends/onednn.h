// The fast CPU backend.
#pragma once

#include <memory>

#include "graphopt/lowering/backend.h"

namespace graphopt {

struct OnednnOptions {
  // How many threads one run uses; 0 for one on each core that this process may use.
  int threads = 0;
};

std::shared_ptr<const Backend> OnednnBackend(const OnednnOptions& options = {});

}  // namespace graphopt
