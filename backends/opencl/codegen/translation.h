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

// For an elementwise node: OK, or the reason why not.
absl::Status HasTranslation(const Node& node);

// Whether the node can be part of a Cluster that has a translation.
bool CanJoinCluster(const Node& node);

// A constant of one element is passed as a number, and so is not read.
bool IsRead(const Value* operand);

}  // namespace graphopt::opencl
