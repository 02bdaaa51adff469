// A scalar program in OpenCL C.
#pragma once

#include <string>
#include <vector>

#include "lowering/scalar/program.h"

namespace graphopt::opencl {

// One line that computes on the `Floats` of scalar.cl. It reads the expressions `inputs`, each once, and then assigns
// to `outputs`. Truth values are the bits of a comparison.
std::string ScalarCode(const scalar::Program& program, const std::vector<std::string>& inputs,
                       const std::vector<std::string>& outputs);

}  // namespace graphopt::opencl
