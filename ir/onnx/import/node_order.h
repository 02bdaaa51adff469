// Which names a node reads, and an order of a file's nodes in which they are defined first.
#pragma once

#include <string_view>
#include <vector>

#include "graphopt/ir/status.h"
#include "onnx/onnx_pb.h"

namespace graphopt {

using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

// The names that the node's subgraphs read from the graph around it, each once, in order of appearance.
std::vector<std::string_view> CapturedNames(const onnx::NodeProto& node);

// The file's order, as far as it works. Fails on a cycle.
absl::StatusOr<std::vector<const onnx::NodeProto*>> SortNodes(const NodeProtos& nodes);

// Such as `Conv "stem"`, for messages.
std::string Describe(const onnx::NodeProto& node);

}  // namespace graphopt
