// Everything in an exported model but its nodes and weights: versions, annotations and the declared interface.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "graphopt/ir/model.h"
#include "ir/onnx/encoding/protos.h"

namespace graphopt {

struct Envelope {
  // A serialized ModelProto whose graph is an outline: producer, doc strings, metadata and the declared interface.
  std::string outline;
  // The size of the source without the elements of its large tensors.
  int64_t source_bytes = 0;
  // The file that the model was read from, followed by its data files. Empty if it came from none.
  std::vector<std::filesystem::path> source_files;
};

// Replaces the graph of `proto`, which lies in an arena, with its outline. `path` is where it was read from.
absl::StatusOr<Envelope> SealEnvelope(onnx::ModelProto& proto, int64_t source_bytes,
                                      const std::optional<std::filesystem::path>& path, ExternalData& external);

// Starts `proto`, which lies in an arena, from the model's envelope, with the inputs and outputs that its graph has
// now. That graph is still an outline.
absl::Status OpenEnvelope(const Model& model, onnx::ModelProto& proto);

// Imports `domain` at `version`, unless the model imports it already. Returns the version that it has then.
int64_t RequireOpset(onnx::ModelProto& proto, const std::string& domain, int version);

void Declare(const std::string& name, const Type& type, onnx::ValueInfoProto& proto);

}  // namespace graphopt
