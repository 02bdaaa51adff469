// Finds the mistakes in a rule's functions that show without a model. Each failure names a line.
#pragma once

#include "graphopt/ir/op_registry.h"
#include "ir/onnx/import/function_text.h"

namespace graphopt {

absl::Status CheckFunction(const TextFunction& function, const OpRegistry& ops);
// The same, and that a TextPattern can be made of it.
absl::Status CheckPattern(const TextFunction& pattern, const OpRegistry& ops);

}  // namespace graphopt
