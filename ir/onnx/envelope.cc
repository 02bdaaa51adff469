#include "ir/onnx/envelope.h"

#include <algorithm>
#include <set>

#include "ir/onnx/notes.h"
#include "ir/support/hash_map.h"
#include "onnx/common/visitor.h"

namespace graphopt {
namespace {

using ValueInfos = google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>;

// The IR version that came with an opset.
int IrVersionFor(int opset) {
  constexpr std::pair<int, int> kFirstOpsets[] = {{28, 14}, {25, 13}, {24, 12}, {23, 11}, {21, 10}, {19, 9},
                                                  {15, 8},  {12, 7},  {11, 6},  {10, 5},  {9, 4}};
  const auto* found = std::ranges::find_if(kFirstOpsets, [&](const auto& row) { return opset >= row.first; });
  return found == std::end(kFirstOpsets) ? 3 : found->second;
}

// Empties `infos`. The entries stay alive in their arena.
HashMap<std::string_view, const onnx::ValueInfoProto*> TakeByName(ValueInfos& infos) {
  HashMap<std::string_view, const onnx::ValueInfoProto*> by_name;
  while (!infos.empty()) {
    const onnx::ValueInfoProto* info = infos.UnsafeArenaReleaseLast();
    by_name.try_emplace(info->name(), info);
  }
  return by_name;
}

// Whether a declaration still says all there is to say about an input.
bool StillDescribes(const onnx::TypeProto& declared, const Type& type) {
  const Type read = FromProto(declared);
  if (read.dtype != type.dtype || read.container != type.container || !read.shape || !type.shape) {
    return read.IsSpelledLike(type);
  }
  return std::ranges::equal(*read.shape, *type.shape, [&](const Dim& a, const Dim& b) {
    return a.ToString() == b.ToString() || (!type.is_tensor() && !a.is_static() && !b.is_static());
  });
}

void Retype(const Type& type, onnx::TypeProto& declared) {
  onnx::TypeProto& fresh = *google::protobuf::Arena::Create<onnx::TypeProto>(declared.GetArena());
  ToProto(type, fresh);
  CopyDenotations(declared, fresh);
  declared.Swap(&fresh);
}

// Exporters write -1 for "any size", but ONNX's checker computes with it, and then rejects true sizes further on.
void BlankNegativeSizes(onnx::TypeProto& type) {
  if (type.has_sequence_type()) BlankNegativeSizes(*type.mutable_sequence_type()->mutable_elem_type());
  if (type.has_optional_type()) BlankNegativeSizes(*type.mutable_optional_type()->mutable_elem_type());
  if (!type.tensor_type().has_shape()) return;
  for (auto& dim : *type.mutable_tensor_type()->mutable_shape()->mutable_dim()) {
    if (dim.dim_value() < 0) dim.clear_dim_value();
  }
}

// An output keeps what was declared, names of dims included, as long as that is still true.
void UpdateOutput(const Type& type, bool inputs_changed, onnx::TypeProto& declared) {
  const Type read = FromProto(declared);
  if (type.dtype == DType::kUndefined) return;
  const bool says_nothing = declared.value_case() == onnx::TypeProto::VALUE_NOT_SET;
  const bool is_stale = read.is_tensor() && (Contradict(read, type) || (inputs_changed && type.shape));
  const bool is_converted = read.dtype != DType::kUndefined && read.dtype != type.dtype;
  if (says_nothing || is_stale || is_converted || (read.is_tensor() && !read.shape)) Retype(type, declared);
}

struct DataLocations final : onnx::internal::Visitor {
  std::set<std::string> locations;

  void Add(const onnx::TensorProto& tensor) {
    for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
      if (entry.key() == "location" && !entry.value().empty()) locations.insert(entry.value());
    }
  }
  bool ProcessGraph(const onnx::GraphProto& graph) override {
    for (const onnx::TensorProto& initializer : graph.initializer()) Add(initializer);
    for (const onnx::SparseTensorProto& sparse : graph.sparse_initializer())
      Add(sparse.values()), Add(sparse.indices());
    return true;
  }
  bool ProcessAttribute(const onnx::AttributeProto& attribute) override {
    Add(attribute.t());
    return true;
  }
};

}  // namespace

void Declare(const std::string& name, const Type& type, onnx::ValueInfoProto& proto) {
  proto.set_name(name);
  if (type.dtype != DType::kUndefined) ToProto(type, *proto.mutable_type());
}

int64_t RequireOpset(onnx::ModelProto& proto, const std::string& domain, int version) {
  const auto is_it = [&](const onnx::OperatorSetIdProto& opset) { return CanonicalDomain(opset.domain()) == domain; };
  const auto found = std::ranges::find_if(proto.opset_import(), is_it);
  if (found != proto.opset_import().end()) return found->version();
  onnx::OperatorSetIdProto& opset = *proto.add_opset_import();
  opset.set_domain(domain);
  opset.set_version(version);
  return version;
}

absl::StatusOr<Envelope> SealEnvelope(onnx::ModelProto& proto, int64_t source_bytes,
                                      const std::optional<std::filesystem::path>& path, ExternalData& external) {
  const onnx::GraphProto& graph = *proto.mutable_graph();
  proto.unsafe_arena_release_graph();
  ABSL_RETURN_IF_ERROR(Outline(graph, false, external, *proto.mutable_graph()));
  for (auto* infos : {proto.mutable_graph()->mutable_input(), proto.mutable_graph()->mutable_output()}) {
    for (onnx::ValueInfoProto& info : *infos) {
      if (info.has_type()) BlankNegativeSizes(*info.mutable_type());
    }
  }
  DataLocations data;
  data.VisitGraph(graph);
  Envelope envelope{proto.SerializeAsString(), source_bytes};
  if (std::error_code ignored; path) {
    const std::filesystem::path file = std::filesystem::absolute(*path, ignored);
    envelope.source_files.push_back(file);
    for (const std::string& one : data.locations) envelope.source_files.push_back(file.parent_path() / one);
  }
  return envelope;
}

absl::Status OpenEnvelope(const Model& model, onnx::ModelProto& proto) {
  if (model.envelope) {
    if (!proto.ParseFromString(model.envelope->outline)) return Invalid("the model's envelope is damaged");
  } else {
    proto.set_producer_name("graph-opt");
    proto.mutable_graph()->set_name("main");
    RequireOpset(proto, "", 0);
  }
  for (onnx::OperatorSetIdProto& opset : *proto.mutable_opset_import()) {
    if (!CanonicalDomain(opset.domain()).empty() || opset.version() == model.opset) continue;
    // A runtime that needs an older opset refuses a newer IR version too. Only another domain's ops could need it.
    if (model.opset < opset.version() && proto.opset_import_size() == 1) {
      proto.set_ir_version(std::min<int64_t>(proto.ir_version(), 4));
    }
    opset.set_version(model.opset);
    proto.set_ir_version(std::max<int64_t>(proto.ir_version(), IrVersionFor(model.opset)));
  }
  // Opset imports came with version 3, and inputs with defaults with version 4.
  proto.set_ir_version(std::max<int64_t>(proto.ir_version(), model.defaults.empty() ? 3 : 4));

  onnx::GraphProto& graph = *proto.mutable_graph();
  // A value from within the graph may have become an input or an output.
  const auto copy_notes = [&](const std::string& name, onnx::ValueInfoProto& info) {
    const auto is_it = [&](const onnx::ValueInfoProto& one) { return one.name() == name; };
    const auto found = std::ranges::find_if(graph.value_info(), is_it);
    if (found != graph.value_info().end()) CopyNotes(*found, info);
  };
  const auto inputs = TakeByName(*graph.mutable_input());
  bool inputs_changed = false;
  for (const Value* input : model.graph->inputs()) {
    if (input->name().empty()) return Invalid("input ", input->index(), " has no name");
    onnx::ValueInfoProto& info = *graph.add_input();
    if (const auto old = inputs.find(input->name()); old != inputs.end()) info = *old->second;
    if (info.has_name() && StillDescribes(info.type(), input->type())) continue;
    inputs_changed = true;
    info.set_name(input->name());
    if (input->type().dtype != DType::kUndefined) Retype(input->type(), *info.mutable_type());
    if (!inputs.contains(input->name())) copy_notes(input->name(), info);
  }
  const auto outputs = TakeByName(*graph.mutable_output());
  for (size_t i = 0; i < model.graph->outputs().size(); ++i) {
    const std::string& name = model.graph->output_names()[i];
    if (name.empty()) return Invalid("output ", i, " has no name");
    onnx::ValueInfoProto& info = *graph.add_output();
    if (const auto old = outputs.find(name); old != outputs.end()) info = *old->second;
    info.set_name(name);
    UpdateOutput(model.graph->outputs()[i]->type(), inputs_changed, *info.mutable_type());
    if (!outputs.contains(name)) copy_notes(name, info);
  }
  return absl::OkStatus();
}

}  // namespace graphopt
