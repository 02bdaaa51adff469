// What an optimizer does to one element of a parameter, as scalar programs.
#pragma once

#include "graphopt/ir/operator.h"
#include "lowering/scalar/program.h"

namespace graphopt::scalar {

// The inputs of an UpdateProgram. Those before kParameter are the same for all elements.
enum UpdateInput : uint8_t { kStepSize, kRootScale, kKept, kParameter, kGradient, kFirstState };

// From the learning rate and the step to those uniform inputs. It runs once for all parameters.
Program RatesProgram(const Operator& optimizer);

// The outputs are the parameter and then the states. None is read once its next value is computed, so each may be
// overwritten.
Program UpdateProgram(const Operator& optimizer);

// Whether denormal states may be taken for zeros.
bool MayFlushDenormals(const Operator& optimizer);

}  // namespace graphopt::scalar
