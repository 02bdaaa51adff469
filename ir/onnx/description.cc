#include "ir/onnx/description.h"

#include "ir/onnx/envelope.h"
#include "ir/support/guard.h"

namespace graphopt {
namespace {

std::vector<ModelDescription::Port> DeclaredPorts(const google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& all) {
  std::vector<ModelDescription::Port> ports;
  const DimReader read_dim = [](const std::string& name) { return name.empty() ? Dim::Unknown() : Dim::Symbol(name); };
  for (const onnx::ValueInfoProto& info : all) ports.push_back({info.name(), FromProto(info.type(), read_dim)});
  return ports;
}

}  // namespace

absl::StatusOr<ModelDescription> DescribeModel(const Model& model) try {
  google::protobuf::Arena arena;
  onnx::ModelProto& proto = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  ABSL_RETURN_IF_ERROR(OpenEnvelope(model, proto));
  ModelDescription description{.inputs = DeclaredPorts(proto.graph().input()),
                               .outputs = DeclaredPorts(proto.graph().output()),
                               .producer_name = proto.producer_name(),
                               .domain = proto.domain(),
                               .version = proto.has_model_version() ? proto.model_version() : INT64_MAX,
                               .doc = proto.doc_string(),
                               .graph_name = proto.graph().name(),
                               .graph_doc = proto.graph().doc_string()};
  for (size_t i = 0; i < description.outputs.size(); ++i) {
    Type& declared = description.outputs[i].type;
    const Type& inferred = model.graph->outputs()[i]->type();
    for (int axis = 0; declared.is_ranked() && inferred.is_ranked() && axis < declared.rank(); ++axis) {
      if (inferred.dim(axis).is_static()) (*declared.shape)[axis] = inferred.dim(axis);
    }
  }
  for (const auto& entry : proto.metadata_props()) description.metadata[entry.key()] = entry.value();
  return description;
} catch (...) {
  return Caught("describe the model");
}

}  // namespace graphopt
