// Everything in an exported model but its nodes and weights: versions, annotations and the declared interface.
#pragma once

#include "graphopt/ir/model.h"
#include "onnx/onnx_pb.h"

namespace graphopt {

// Starts `proto` from the model's envelope, with the inputs and outputs that its graph has now.
absl::Status OpenEnvelope(const Model& model, onnx::ModelProto& proto);

// Imports `domain` at `version`, unless the model imports it already.
void RequireOpset(onnx::ModelProto& proto, const std::string& domain, int version);

void Declare(const std::string& name, const Type& type, onnx::ValueInfoProto& proto);

}  // namespace graphopt
