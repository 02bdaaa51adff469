// Translates an elementwise node or a Cluster into the statements of elementwise.cl.
#pragma once

#include <string>
#include <vector>

#include "backends/opencl/codegen/kernel_builder.h"

namespace graphopt::opencl {

// The text depends on the ops and the element types alone. Numbers are arguments.
struct Translation {
  std::string parameters;
  std::string statements;
  std::vector<Argument> arguments;
};

Translation Translate(const Node& node);

}  // namespace graphopt::opencl
