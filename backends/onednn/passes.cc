#include "backends/onednn/passes.h"

namespace graphopt::onednn {

Pipeline SymbolicPasses() { return {}; }
Pipeline SelectionPasses() { return {}; }

}  // namespace graphopt::onednn
