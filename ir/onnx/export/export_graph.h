// From our graphs to ONNX's.
#pragma once

#include "graphopt/ir/model.h"
#include "graphopt/ir/target.h"
#include "ir/onnx/encoding/protos.h"
#include "ir/support/hash_map.h"

namespace graphopt {

struct ExportedModel {
  struct Weight {
    onnx::TensorProto header;
    Tensor tensor;
    // The graph that it belongs to; null for the main one.
    onnx::GraphProto* body = nullptr;
  };

  // Outside an arena, a message cannot be destroyed once an allocation has failed in one of its oneofs.
  std::unique_ptr<google::protobuf::Arena> arena = std::make_unique<google::protobuf::Arena>();
  // All but the large initializers.
  onnx::ModelProto* proto = google::protobuf::Arena::Create<onnx::ModelProto>(arena.get());
  // The large initializers.
  std::vector<Weight> weights;
  HashMap<const onnx::NodeProto*, const Node*> nodes;
};

enum class Strictness : uint8_t {
  kExact,
  // For dumps: a node that the model's opset cannot express is spelled as in the newest.
  kLenient,
};

absl::StatusOr<ExportedModel> Export(const Model& model, const Target& target = Target::OnnxRuntime(),
                                     Strictness strictness = Strictness::kExact);

}  // namespace graphopt
