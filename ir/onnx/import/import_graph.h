// From ONNX's graphs and functions to ours.
#pragma once

#include "graphopt/ir/limits.h"
#include "graphopt/ir/model.h"
#include "graphopt/ir/op_registry.h"
#include "ir/onnx/encoding/protos.h"

namespace graphopt {

// Imports the graph, the opset and the defaults of `proto`, whose local functions are already inlined.
absl::StatusOr<Model> ImportModel(const onnx::ModelProto& proto, ExternalData& external, const OpRegistry& ops,
                                  const ModelLimits& limits);

// A graph whose inputs are those of `arguments` that are not null, and whose outputs are the function's first
// `num_results`.
absl::StatusOr<std::unique_ptr<Graph>> ImportFunction(const onnx::FunctionProto& function,
                                                      absl::Span<Value* const> arguments, int num_results);

}  // namespace graphopt
