// Writes ONNX's text syntax. ONNX's own printer loses float16 values and has no room for comments.
#pragma once

#include <string>

#include "ir/onnx/export/export_graph.h"

namespace graphopt {

// The weights of `model` must have been moved into its message, as data or as references to it.
std::string PrintText(const ExportedModel& model);

}  // namespace graphopt
