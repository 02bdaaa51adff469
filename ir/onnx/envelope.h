// Everything in an exported model but its nodes and weights: versions, annotations and the declared interface.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "graphopt/ir/model.h"
#include "ir/onnx/encoding/protos.h"

namespace graphopt {

// Replaces the graph of `proto`, which lies in an arena, with its outline, and serializes that. `source_bytes` is the
// size that it had without the elements of its large tensors, and `path` is where it was read from.
absl::StatusOr<std::string> SealEnvelope(onnx::ModelProto& proto, int64_t source_bytes,
                                         const std::optional<std::filesystem::path>& path, ExternalData& external);

// The file that the model was read from, followed by its data files. Empty if it came from none.
std::vector<std::filesystem::path> SourceFiles(const Model& model);

// Starts `proto`, which lies in an arena, from the model's envelope, with the inputs and outputs that its graph has
// now. That graph is still an outline. Returns the `source_bytes` that it was sealed with; nothing for a model that
// came from no file.
absl::StatusOr<std::optional<int64_t>> OpenEnvelope(const Model& model, onnx::ModelProto& proto);

// Imports `domain` at `version`, unless the model imports it already.
void RequireOpset(onnx::ModelProto& proto, const std::string& domain, int version);

void Declare(const std::string& name, const Type& type, onnx::ValueInfoProto& proto);

}  // namespace graphopt
