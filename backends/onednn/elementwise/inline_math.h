// Elementary functions as arithmetic, for a code generator that knows only the CPU's own instructions.
#pragma once

#include "backends/onednn/elementwise/program.h"

namespace graphopt::onednn {

// The same program without kExp, kSigmoid, kTanh, kErf, kGeluErf and kGeluTanh.
Program WithInlineMath(const Program& program);

}  // namespace graphopt::onednn
