// From our graphs to ONNX's.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "graphopt/ir/model.h"
#include "ir/onnx/protos.h"

namespace graphopt {

struct ExportedModel {
  struct Weight {
    onnx::TensorProto header;
    Tensor tensor;
  };

  // All but the large initializers.
  std::unique_ptr<onnx::ModelProto> proto = std::make_unique<onnx::ModelProto>();
  // The large initializers, which all belong to the main graph.
  std::vector<Weight> weights;
  absl::flat_hash_map<const onnx::NodeProto*, const Node*> nodes;
};

enum class Strictness : uint8_t {
  kExact,
  // For dumps: a node that the model's opset cannot express is spelled as in the newest.
  kLenient,
};

absl::StatusOr<ExportedModel> Export(const Model& model, Strictness strictness = Strictness::kExact);

}  // namespace graphopt
