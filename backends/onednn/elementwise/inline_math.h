// Elementary functions as arithmetic, for a code generator that knows only the CPU's own instructions.
#pragma once

#include "lowering/scalar/program.h"

namespace graphopt::onednn {

// The same program without kExp, kSigmoid, kTanh, kErf, kGeluErf and kGeluTanh.
scalar::Program WithInlineMath(const scalar::Program& program);

}  // namespace graphopt::onednn
