#include "ir/onnx/envelope.h"

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "ir/hash_map.h"
#include "ir/onnx/protos.h"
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

// They stay in their arena.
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

// An output keeps what was declared, names of dims included, as long as that is still true.
void UpdateOutput(const Type& type, bool inputs_changed, onnx::TypeProto& declared) {
  const Type read = FromProto(declared);
  if (type.dtype == DType::kUndefined) return;
  const bool says_nothing = declared.value_case() == onnx::TypeProto::VALUE_NOT_SET;
  const bool is_stale = read.is_tensor() && (Contradict(read, type) || (inputs_changed && type.shape));
  if (says_nothing || is_stale || (read.is_tensor() && !read.shape)) ToProto(type, declared);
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

void RequireOpset(onnx::ModelProto& proto, const std::string& domain, int version) {
  const auto is_it = [&](const onnx::OperatorSetIdProto& opset) { return CanonicalDomain(opset.domain()) == domain; };
  if (std::ranges::any_of(proto.opset_import(), is_it)) return;
  onnx::OperatorSetIdProto& opset = *proto.add_opset_import();
  opset.set_domain(domain);
  opset.set_version(version);
}

// The size travels as the name of the first value_info, and the files as those of the others.
std::string SealEnvelope(onnx::ModelProto& proto, int64_t source_bytes,
                         const std::optional<std::filesystem::path>& path) {
  onnx::GraphProto& graph = *proto.mutable_graph();
  DataLocations data;
  data.VisitGraph(graph);
  graph.clear_node();
  graph.clear_initializer();
  graph.clear_sparse_initializer();
  graph.clear_value_info();
  graph.add_value_info()->set_name(absl::StrCat(source_bytes));
  if (std::error_code ignored; path && !data.locations.empty()) {
    const std::filesystem::path file = std::filesystem::absolute(*path, ignored);
    graph.add_value_info()->set_name(file.string());
    for (const std::string& one : data.locations) graph.add_value_info()->set_name((file.parent_path() / one).string());
  }
  return proto.SerializeAsString();
}

std::vector<std::filesystem::path> SourceFiles(const Model& model) {
  std::vector<std::filesystem::path> files;
  google::protobuf::Arena arena;
  onnx::ModelProto& proto = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  if (!proto.ParseFromString(model.envelope)) return files;
  for (int i = 1; i < proto.graph().value_info_size(); ++i) files.emplace_back(proto.graph().value_info(i).name());
  return files;
}

absl::StatusOr<std::optional<int64_t>> OpenEnvelope(const Model& model, onnx::ModelProto& proto) {
  if (!proto.ParseFromString(model.envelope)) return Invalid("the model's envelope is damaged");
  if (model.envelope.empty()) {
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
  const auto inputs = TakeByName(*graph.mutable_input());
  bool inputs_changed = false;
  for (const Value* input : model.graph->inputs()) {
    if (input->name().empty()) return Invalid("input ", input->index(), " has no name");
    onnx::ValueInfoProto& info = *graph.add_input();
    if (const auto old = inputs.find(input->name()); old != inputs.end()) info = *old->second;
    if (info.has_name() && StillDescribes(info.type(), input->type())) continue;
    inputs_changed = true;
    Declare(input->name(), input->type(), info);
  }
  const auto outputs = TakeByName(*graph.mutable_output());
  for (size_t i = 0; i < model.graph->outputs().size(); ++i) {
    const std::string& name = model.graph->output_names()[i];
    if (name.empty()) return Invalid("output ", i, " has no name");
    onnx::ValueInfoProto& info = *graph.add_output();
    if (const auto old = outputs.find(name); old != outputs.end()) info = *old->second;
    info.set_name(name);
    UpdateOutput(model.graph->outputs()[i]->type(), inputs_changed, *info.mutable_type());
  }
  int64_t source_bytes = 0;
  const bool has_source = !graph.value_info().empty() && absl::SimpleAtoi(graph.value_info(0).name(), &source_bytes);
  graph.clear_value_info();
  return has_source ? std::optional(source_bytes) : std::nullopt;
}

}  // namespace graphopt
