#include "ir/onnx/notes.h"

#include <algorithm>

#include "ir/onnx/encoding/sparse.h"
#include "onnx/common/visitor.h"

namespace graphopt {
namespace {

using google::protobuf::Arena;

template <typename Message>
bool HasText(const Message& message) {
  return !message.doc_string().empty() || !message.metadata_props().empty();
}

template <typename From, typename To>
void CopyText(const From& from, To& to) {
  if (!from.doc_string().empty()) to.set_doc_string(from.doc_string());
  if (!from.metadata_props().empty()) *to.mutable_metadata_props() = from.metadata_props();
}

bool HasDenotations(const onnx::TypeProto& type) {
  if (!type.denotation().empty()) return true;
  if (type.has_sequence_type()) return HasDenotations(type.sequence_type().elem_type());
  if (type.has_optional_type()) return HasDenotations(type.optional_type().elem_type());
  return std::ranges::any_of(type.tensor_type().shape().dim(), [](const auto& dim) { return dim.has_denotation(); });
}

// Only the file can say that a value is a map, say.
bool IsBeyondType(const onnx::TypeProto& type) {
  return type.value_case() != onnx::TypeProto::VALUE_NOT_SET && FromProto(type).dtype == DType::kUndefined;
}

// A graph and all the bodies within it.
struct Nest final : onnx::internal::Visitor {
  std::vector<const onnx::GraphProto*> graphs;
  // The names that annotations give as scales and zero points.
  HashSet<std::string_view> parameters;

  bool ProcessGraph(const onnx::GraphProto& graph) override {
    graphs.push_back(&graph);
    for (const onnx::TensorAnnotation& annotation : graph.quantization_annotation()) {
      for (const auto& parameter : annotation.quant_parameter_tensor_names()) parameters.insert(parameter.value());
    }
    return true;
  }

  HashMap<std::string_view, int> CountDefinitions() const {
    HashMap<std::string_view, int> counts;
    for (const onnx::GraphProto* graph : graphs) {
      for (const onnx::ValueInfoProto& input : graph->input()) ++counts[input.name()];
      for (const onnx::TensorProto& initializer : graph->initializer()) ++counts[initializer.name()];
      for (const onnx::NodeProto& node : graph->node()) {
        for (const std::string& name : node.output()) ++counts[name];
      }
    }
    return counts;
  }
};

class ValueNotes {
 public:
  ValueNotes(const Nest& nest, ExternalData& external, onnx::GraphProto& outline)
      : nest_(&nest), external_(&external), outline_(&outline) {}

  absl::Status Take(const onnx::GraphProto& graph, absl::FunctionRef<bool(std::string_view name)> is_wanted) {
    for (const onnx::ValueInfoProto& info : graph.value_info()) {
      if ((HasNotes(info) || IsBeyondType(info.type())) && is_wanted(info.name())) *outline_->add_value_info() = info;
    }
    for (const onnx::TensorAnnotation& annotation : graph.quantization_annotation()) {
      if (is_wanted(annotation.tensor_name())) *outline_->add_quantization_annotation() = annotation;
    }
    for (const onnx::TensorProto& tensor : graph.initializer()) {
      if (Matters(tensor.name(), tensor) && is_wanted(tensor.name())) ABSL_RETURN_IF_ERROR(Add(tensor.name(), tensor));
    }
    // A Constant node is written as an initializer.
    for (const onnx::NodeProto& node : graph.node()) {
      if (node.op_type() != "Constant" || node.output_size() != 1 || node.attribute_size() != 1) continue;
      const onnx::TensorProto& tensor = node.attribute(0).t();
      if (!(HasText(node) || Matters(node.output(0), tensor)) || !is_wanted(node.output(0))) continue;
      ABSL_RETURN_IF_ERROR(Add(node.output(0), tensor));
      CopyText(node, *outline_->mutable_initializer()->rbegin());
    }
    return absl::OkStatus();
  }

 private:
  bool Matters(const std::string& name, const onnx::TensorProto& tensor) const {
    return HasText(tensor) || nest_->parameters.contains(name);
  }

  absl::Status Add(const std::string& name, const onnx::TensorProto& tensor) {
    onnx::TensorProto& kept = *outline_->add_initializer();
    kept.set_name(name);
    CopyText(tensor, kept);
    if (!tensor.has_data_type() || !nest_->parameters.contains(name)) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const Tensor elements, FromProto(tensor, *external_));
    ToProto(elements, kept);
    return absl::OkStatus();
  }

  const Nest* nest_;
  ExternalData* external_;
  onnx::GraphProto* outline_;
};

template <typename Message>
const Message* Find(const HashMap<std::string_view, const Message*>& by_name, std::string_view name) {
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

void CopyAttributeNotes(const onnx::AttributeProto& from, onnx::AttributeProto& to) {
  if (from.has_doc_string()) to.set_doc_string(from.doc_string());
  if (!from.has_t()) return;
  if (from.t().has_name()) to.mutable_t()->set_name(from.t().name());
  CopyText(from.t(), *to.mutable_t());
}

}  // namespace

absl::Status Outline(const onnx::GraphProto& graph, bool is_untouched, ExternalData& external,
                     onnx::GraphProto& outline) {
  if (graph.has_name()) outline.set_name(graph.name());
  CopyText(graph, outline);
  *outline.mutable_input() = graph.input();
  *outline.mutable_output() = graph.output();
  for (const onnx::SparseTensorProto& sparse : graph.sparse_initializer()) {
    if (std::ranges::none_of(graph.input(), [&](const auto& one) { return one.name() == sparse.values().name(); })) {
      continue;
    }
    ABSL_RETURN_IF_ERROR(ReadSparse(*outline.add_sparse_initializer() = sparse, external));
  }
  Nest nest;
  nest.VisitGraph(graph);
  ValueNotes notes(nest, external, outline);
  ABSL_RETURN_IF_ERROR(notes.Take(graph, [](std::string_view) { return true; }));
  if (is_untouched) {
    *outline.mutable_value_info() = graph.value_info();
    return absl::OkStatus();
  }
  // The values of a body come out into this graph if it is inlined, where a name must leave no doubt whose it is.
  HashMap<std::string_view, int> counts;
  for (size_t i = 1; i < nest.graphs.size(); ++i) {
    ABSL_RETURN_IF_ERROR(notes.Take(*nest.graphs[i], [&](std::string_view name) {
      if (counts.empty()) counts = nest.CountDefinitions();
      return counts[name] == 1;
    }));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> NotesOf(const onnx::NodeProto& node, bool is_untouched, ExternalData& external) {
  Arena arena;
  onnx::NodeProto& notes = *Arena::Create<onnx::NodeProto>(&arena);
  CopyText(node, notes);
  if (!node.overload().empty()) notes.set_overload(node.overload());
  *notes.mutable_device_configurations() = node.device_configurations();
  // The IR drops absent operands and results at the end, and keeps bodies apart from other attributes.
  while (is_untouched && notes.input_size() < node.input_size()) notes.add_input();
  while (is_untouched && notes.output_size() < node.output_size()) notes.add_output();
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (!is_untouched && !attribute.has_g() && !attribute.has_doc_string() && !HasText(attribute.t())) continue;
    onnx::AttributeProto& kept = *notes.add_attribute();
    kept.set_name(attribute.name());
    kept.set_type(attribute.type());
    CopyAttributeNotes(attribute, kept);
    if (attribute.has_g()) ABSL_RETURN_IF_ERROR(Outline(attribute.g(), is_untouched, external, *kept.mutable_g()));
  }
  return notes.SerializeAsString();
}

void RestoreNotes(const onnx::NodeProto& notes, bool is_untouched, onnx::NodeProto& node) {
  CopyText(notes, node);
  if (notes.has_overload()) node.set_overload(notes.overload());
  *node.mutable_device_configurations() = notes.device_configurations();
  HashMap<std::string_view, int> positions;
  for (int i = 0; i < node.attribute_size() && !notes.attribute().empty(); ++i) positions[node.attribute(i).name()] = i;
  for (int next = 0; const onnx::AttributeProto& kept : notes.attribute()) {
    const auto found = positions.find(kept.name());
    if (found == positions.end()) continue;
    const int position = found->second;
    if (node.attribute(position).type() == kept.type()) CopyAttributeNotes(kept, *node.mutable_attribute(position));
    if (!is_untouched || position < next) continue;
    positions[node.attribute(next).name()] = position;
    positions[kept.name()] = next;
    node.mutable_attribute()->SwapElements(next++, position);
  }
  if (!is_untouched) return;
  while (node.input_size() < notes.input_size()) node.add_input();
  while (node.output_size() < notes.output_size()) node.add_output();
}

bool HasNotes(const onnx::ValueInfoProto& info) { return HasText(info) || HasDenotations(info.type()); }

void CopyNotes(const onnx::ValueInfoProto& from, onnx::ValueInfoProto& to) {
  CopyText(from, to);
  if (!to.has_type() && IsBeyondType(from.type())) *to.mutable_type() = from.type();
  if (to.has_type()) CopyDenotations(from.type(), *to.mutable_type());
}

void CopyDenotations(const onnx::TypeProto& from, onnx::TypeProto& to) {
  if (from.has_denotation()) to.set_denotation(from.denotation());
  if (from.has_sequence_type() && to.has_sequence_type()) {
    CopyDenotations(from.sequence_type().elem_type(), *to.mutable_sequence_type()->mutable_elem_type());
  } else if (from.has_optional_type() && to.has_optional_type()) {
    CopyDenotations(from.optional_type().elem_type(), *to.mutable_optional_type()->mutable_elem_type());
  }
  const onnx::TensorShapeProto& shape = from.tensor_type().shape();
  if (shape.dim_size() != to.tensor_type().shape().dim_size()) return;
  for (int axis = 0; axis < shape.dim_size(); ++axis) {
    if (!shape.dim(axis).has_denotation()) continue;
    to.mutable_tensor_type()->mutable_shape()->mutable_dim(axis)->set_denotation(shape.dim(axis).denotation());
  }
}

GraphNotes::GraphNotes(onnx::GraphProto& graph) : outline_(Arena::Create<onnx::GraphProto>(graph.GetArena())) {
  outline_->mutable_value_info()->Swap(graph.mutable_value_info());
  outline_->mutable_initializer()->Swap(graph.mutable_initializer());
  outline_->mutable_sparse_initializer()->Swap(graph.mutable_sparse_initializer());
  outline_->mutable_quantization_annotation()->Swap(graph.mutable_quantization_annotation());
  for (const onnx::ValueInfoProto& info : outline_->value_info()) declarations_.try_emplace(info.name(), &info);
  for (const onnx::TensorProto& tensor : outline_->initializer()) initializers_.try_emplace(tensor.name(), &tensor);
  for (const auto& one : outline_->sparse_initializer()) sparse_defaults_.try_emplace(one.values().name(), &one);
}

const onnx::ValueInfoProto* GraphNotes::Declaration(std::string_view name) const { return Find(declarations_, name); }
const onnx::TensorProto* GraphNotes::Initializer(std::string_view name) const { return Find(initializers_, name); }

const onnx::SparseTensorProto* GraphNotes::SparseDefault(std::string_view name) const {
  return Find(sparse_defaults_, name);
}

void GraphNotes::Restore(std::string_view name, onnx::TensorProto& initializer) const {
  if (const onnx::TensorProto* kept = Initializer(name)) CopyText(*kept, initializer);
}

}  // namespace graphopt
