#include "ir/onnx/export/export_graph.h"

#include <algorithm>
#include <deque>

#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/pooling.h"
#include "graphopt/ir/ops/reduction.h"
#include "ir/onnx/encoding/sparse.h"
#include "ir/onnx/encoding/wire.h"
#include "ir/onnx/envelope.h"
#include "ir/onnx/export/distinct_names.h"
#include "ir/onnx/export/export_names.h"
#include "ir/onnx/export/identity.h"
#include "ir/onnx/export/value_notes.h"
#include "ir/onnx/opsets/conformance.h"
#include "ir/onnx/opsets/unknown_ops.h"
#include "ir/support/hash_map.h"

namespace graphopt {
namespace {

// Before opset 22, ONNX's inference counts a last window that starts past the image, which no runtime computes. Its
// checker would then reject the true sizes of everything after the node.
bool MisleadsChecker(const Node& node, int opset) {
  const auto overhangs = [](const auto* pool) {
    if (!pool || !pool->ceil_mode) return false;
    const ops::Windowing& window = pool->window;
    const size_t rank = std::min(window.strides.size(), window.kernel_shape.size());
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t pad_after = window.pads.size() == 2 * rank ? window.pads[rank + axis] : 0;
      if (pad_after > window.kernel_shape[axis] - window.strides[axis]) return true;
    }
    return false;
  };
  return opset < 22 && node.Is<ops::MaxPool, ops::AveragePool>() && node.result()->type().is_ranked() &&
         (overhangs(node.As<ops::MaxPool>()) || overhangs(node.As<ops::AveragePool>()));
}

// The sequence length of a transformer, if it is dynamic.
Dim SequenceLength(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    // Before opset 17, ONNX Runtime has a LayerNormalization of its own.
    const bool normalizes = node.Is<ops::ReduceMean>() || node.op().name() == "LayerNormalization";
    if (!normalizes || !node.operand(0) || !node.operand(0)->ProducedBy<ops::Add>()) continue;
    const Type& sum = node.operand(0)->type();
    if (sum.is_ranked() && sum.rank() == 3 && !sum.dim(1).is_static()) return sum.dim(1);
  }
  return Dim::Unknown();
}

class Exporter {
 public:
  Exporter(const Model& model, const Target& target, Strictness strictness)
      : model_(&model),
        strictness_(strictness),
        unnamed_(target.spellings.hides_sequence_length ? SequenceLength(*model.graph) : Dim::Unknown()) {}

  absl::StatusOr<ExportedModel> Run() && {
    ABSL_RETURN_IF_ERROR(OpenEnvelope(*model_, *exported_.proto));
    const Graph& graph = *model_->graph;
    onnx::GraphProto& proto = *exported_.proto->mutable_graph();
    Open(graph, proto);
    for (const auto& [value, name] : untouched_.names) {
      value_names_.Reserve(names_[value] = name);
      inner_names_.insert(name);
    }
    for (const Value* input : graph.inputs()) {
      value_names_.Reserve(names_[input] = input->name());
      const auto found = model_->defaults.find(input->name());
      if (found != model_->defaults.end()) AddDefault(input->name(), found->second);
    }
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      value_names_.Reserve(graph.output_names()[i]);
      if (graph.outputs()[i]->producer()) names_.try_emplace(graph.outputs()[i], graph.output_names()[i]);
    }
    ABSL_RETURN_IF_ERROR(ExportNodes(graph, proto));
    HashSet<std::string> written;
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const std::string source = NameOf(graph.outputs()[i]);
      const std::string& name = graph.output_names()[i];
      if (!written.insert(name).second || source == name) continue;
      ABSL_RETURN_IF_ERROR(CheckIdentity(*graph.outputs()[i], name));
      AddIdentity(proto, source, name);
    }
    const auto add = [&](const Graph& owner, const std::string& wanted, const Tensor& tensor) {
      std::string name = value_names_.Take(wanted);
      AddInitializer(owner, name, tensor, wanted);
      return name;
    };
    RestoreValueNotes(graphs_, {names_, add});
    if (model_->envelope && Outgrows(model_->envelope->source_bytes)) DropInferredTypes();
    return std::move(exported_);
  }

 private:
  // `proto` is the graph's outline, or empty.
  void Open(const Graph& graph, onnx::GraphProto& proto) {
    written_[&graph] = &graphs_.emplace_back(&graph, &proto, GraphNotes(proto));
  }

  bool IsUntouched(const Graph& graph) const { return untouched_.graphs.contains(&graph); }

  // Inferred types are a courtesy to viewers, and may take more room than the nodes of a model with few weights.
  bool Outgrows(int64_t source_bytes) const {
    constexpr int64_t kAlwaysAllowed = 8192;
    constexpr int64_t kShareOfWeights = 100;
    int64_t allowed = source_bytes + kAlwaysAllowed;
    for (const ExportedModel::Weight& weight : exported_.weights)
      allowed += weight.tensor.num_bytes() / kShareOfWeights;
    return static_cast<int64_t>(exported_.proto->ByteSizeLong()) > allowed;
  }

  void DropInferredTypes() {
    for (const WrittenGraph& written : graphs_) {
      if (IsUntouched(*written.graph)) continue;
      auto& infos = *written.proto->mutable_value_info();
      const auto is_inferred = [&](const onnx::ValueInfoProto& info) {
        return !only_declared_.contains(info.name()) && !HasNotes(info);
      };
      infos.erase(std::remove_if(infos.begin(), infos.end(), is_inferred), infos.end());
    }
  }

  bool ListsInitializersAsInputs() const { return exported_.proto->ir_version() < 4; }

  static bool IsLarge(const Tensor& tensor) {
    return tensor.dtype() != DType::kString && tensor.num_bytes() >= kLargeTensorBytes;
  }

  // `label` is what the file called it.
  void AddInitializer(const Graph& owner, const std::string& name, const Tensor& tensor, std::string_view label = "",
                      bool is_constant = true) {
    // In the main graph, a large one can be streamed, and shared between bodies.
    const bool is_hoisted = (IsLarge(tensor) || ListsInitializersAsInputs()) && !IsUntouched(owner);
    onnx::GraphProto& graph = *written_.at(is_hoisted ? model_->graph.get() : &owner)->proto;
    onnx::TensorProto* initializer = nullptr;
    if (IsLarge(tensor)) {
      initializer = &exported_.weights.emplace_back(onnx::TensorProto(), tensor, is_hoisted ? nullptr : &graph).header;
      WriteHeader(tensor, *initializer);
    } else {
      initializer = graph.add_initializer();
      ToProto(tensor, *initializer);
    }
    initializer->set_name(name);
    written_.at(&owner)->notes.Restore(label, *initializer);
    if (is_constant && is_hoisted && ListsInitializersAsInputs()) Declare(name, tensor.type(), *graph.add_input());
  }

  void AddDefault(const std::string& name, const Tensor& tensor) {
    const WrittenGraph& main = graphs_.front();
    const onnx::SparseTensorProto* sparse = main.notes.SparseDefault(name);
    if (ExternalData none; sparse && Densify(*sparse, none).value_or(Tensor()) == tensor) {
      *main.proto->add_sparse_initializer() = *sparse;
    } else {
      AddInitializer(*main.graph, name, tensor, name, false);
    }
  }

  // A constant is written when it is first read, so one that only became an attribute leaves no trace.
  std::string NameOf(const Value* value) {
    if (const Value* outer = value->captured(); outer && !names_.contains(value)) return NameOf(outer);
    const auto* constant = value->ProducedBy<ops::Constant>();
    if (constant && !written_constants_.insert(value).second) return names_.at(value);
    const bool is_large = constant && IsLarge(constant->value) && !IsUntouched(value->graph());
    if (is_large && !names_.contains(value)) {
      const auto twin = large_names_.find(std::pair(constant->value.identity(), constant->value.sizes()));
      if (twin != large_names_.end()) return names_[value] = twin->second;
    }
    if (!names_.contains(value)) {
      const std::string fallback(value->producer() ? value->producer()->op().name() : "argument");
      names_[value] = value_names_.Take(value->name().empty() ? fallback : value->name());
    }
    const std::string& name = names_.at(value);
    if (is_large) large_names_.try_emplace(std::pair(constant->value.identity(), constant->value.sizes()), name);
    if (constant) AddInitializer(value->graph(), name, constant->value, value->name());
    return name;
  }

  std::string NameOf(const VersionedNode::Operand& operand, const Graph& graph) {
    if (!operand.is_present()) return "";
    if (operand.value) return NameOf(operand.value);
    std::string name = value_names_.Take("literal");
    AddInitializer(graph, name, operand.literal);
    return name;
  }

  // A value of unknown type is most likely a tensor, and has no other way to get the name.
  absl::Status CheckIdentity(const Value& value, const std::string& name) const {
    const Type& type = value.type();
    if (strictness_ == Strictness::kLenient || type.dtype == DType::kUndefined || type.is_tensor() ||
        HasIdentity(type, model_->opset)) {
      return absl::OkStatus();
    }
    return Unsupported("output ", Quoted(name), " needs an Identity, which takes no ", type.ToString(), " in opset ",
                       model_->opset);
  }

  void AddIdentity(onnx::GraphProto& graph, const std::string& source, const std::string& name) {
    RequireOpset(*exported_.proto, "", model_->opset);
    onnx::NodeProto& node = *graph.add_node();
    node.set_op_type("Identity");
    node.add_input(source);
    node.add_output(name);
  }

  absl::Status ExportNodes(const Graph& graph, onnx::GraphProto& proto) {
    for (const Node& node : graph.nodes()) {
      if (node.Is<ops::Constant>()) {
        if (!IsUntouched(graph) || node.result()->name().empty()) continue;
        // Only what was a node in the file has a source.
        if (node.origin().sources.empty()) {
          NameOf(node.result());
          continue;
        }
        written_constants_.insert(node.result());
      }
      if (AddSparseInitializer(node, proto)) continue;
      declares_sizes_ &= !MisleadsChecker(node, model_->opset);
      absl::StatusOr<VersionedNode> spelled = SpellForOpset(node, model_->opset);
      if (!spelled.ok() && strictness_ == Strictness::kLenient) spelled = VersionedNode::Of(node);
      if (!spelled.ok()) {
        return WithContext(absl::StrCat(node.Describe(), " cannot be written in opset ", model_->opset),
                           spelled.status());
      }
      ABSL_RETURN_IF_ERROR(ExportNode(node, *spelled, proto));
    }
    return absl::OkStatus();
  }

  // Import has made it a Constant node, which it stays where it can.
  bool AddSparseInitializer(const Node& node, onnx::GraphProto& graph) {
    const auto* op = node.As<ops::Opaque>();
    if (!op || op->name != "Constant" || !op->domain.empty() || !FindAttribute(op->attributes, "sparse_value"))
      return false;
    const bool must_stay = IsUntouched(node.graph()) && node.origin().sources.empty();
    if (model_->opset >= kFirstOpsetWithSparseConstant && !must_stay) return false;
    onnx::AttributeProto attribute;
    ToProto(op->attributes[0], attribute);
    attribute.mutable_sparse_tensor()->mutable_values()->set_name(NameOf(node.result()));
    *graph.add_sparse_initializer() = attribute.sparse_tensor();
    return true;
  }

  // A rewrite may have made a body read an outer value whose name a value of an untouched body hides.
  void UnhideCaptures(const Node& node, onnx::GraphProto& graph) {
    for (size_t i = 0; i < node.captures().size() && node.num_bodies() > 0 && !inner_names_.empty(); ++i) {
      const auto input = [&](int body) { return node.body(body).inputs().last(node.captures().size())[i]; };
      const std::string outer = NameOf(node.captures()[i]);
      if (outer == input(0)->name() || !inner_names_.contains(outer)) continue;
      const std::string alias = value_names_.Take(input(0)->name().empty() ? outer : input(0)->name());
      AddIdentity(graph, outer, alias);
      for (int body = 0; body < node.num_bodies(); ++body) names_[input(body)] = alias;
    }
  }

  absl::Status ExportNode(const Node& node, const VersionedNode& spelled, onnx::GraphProto& graph) {
    UnhideCaptures(node, graph);
    onnx::NodeProto& proto = *graph.add_node();
    exported_.nodes[&proto] = &node;
    onnx::NodeProto* notes = nullptr;
    if (!node.origin().annotations.empty()) {
      notes = google::protobuf::Arena::Create<onnx::NodeProto>(exported_.arena.get());
      if (!notes->ParseFromString(node.origin().annotations)) notes->Clear();
    }
    proto.set_op_type(spelled.op);
    if (!spelled.domain.empty()) proto.set_domain(spelled.domain);
    const int version = spelled.domain.empty() ? model_->opset : node.op().version();
    const int64_t imported = RequireOpset(*exported_.proto, spelled.domain, version);
    if (std::max<int64_t>(imported, 1) < node.op().def().info.version && strictness_ == Strictness::kExact) {
      return Unsupported(node.Describe(), " needs version ", version, " of the domain ", Quoted(spelled.domain),
                         ", but the model has version ", imported);
    }
    if (!node.origin().name.empty()) proto.set_name(node_names_.Take(node.origin().name));
    for (const VersionedNode::Operand& operand : spelled.operands) proto.add_input(NameOf(operand, node.graph()));
    for (const Attribute& attribute : spelled.attributes) ToProto(attribute, *proto.add_attribute());
    for (int i = 0; i < node.num_bodies(); ++i) {
      onnx::AttributeProto& attribute = *proto.add_attribute();
      attribute.set_name(node.op().body_names()[i]);
      attribute.set_type(onnx::AttributeProto::GRAPH);
      for (int k = 0; notes && k < notes->attribute_size(); ++k) {
        if (notes->attribute(k).name() == attribute.name()) *attribute.mutable_g() = notes->attribute(k).g();
      }
      if (attribute.g().name().empty()) attribute.mutable_g()->set_name(attribute.name());
      ABSL_RETURN_IF_ERROR(ExportBody(node.body(i), *attribute.mutable_g()));
    }
    for (const Value* result : node.results()) {
      const bool left_out =
          result->num_uses() == 0 && result->name().empty() && IsOptionalResult(node.op(), result->index());
      proto.add_output(left_out ? "" : NameOf(result));
      if (!left_out && !IsUntouched(node.graph())) DeclareIntermediate(result, graph);
    }
    // ONNX wants all three, although two are optional.
    while (node.Is<ops::TrainingBatchNormalization>() && proto.output_size() < 3) proto.add_output("");
    if (notes) RestoreNotes(*notes, IsUnknown(node.op()), proto);
    return absl::OkStatus();
  }

  void DeclareIntermediate(const Value* value, onnx::GraphProto& graph) {
    if (std::ranges::any_of(value->uses(), [](const Use& use) { return use.user().is_return(); })) return;
    Type type = value->type();
    if (type.shape) std::ranges::replace(*type.shape, unnamed_, Dim::Unknown());
    type = distinct_.Renamed(std::move(type));
    if (type.shape && !declares_sizes_) std::ranges::fill(*type.shape, Dim::Unknown());
    // For an op that nobody can infer, what the file said is all that the next tool has.
    const auto* opaque = value->ProducedBy<ops::Opaque>();
    if (opaque && value->index() < std::ssize(opaque->declared_results) && IsUnknown(value->producer()->op())) {
      type = opaque->declared_results[value->index()];
      only_declared_.insert(names_.at(value));
    }
    if (type.dtype != DType::kUndefined) Declare(names_.at(value), type, *graph.add_value_info());
  }

  // A constant that a body returns needs no Identity this way. One that has other uses is stored again, if it is tiny.
  bool AddConstantNode(const Value* output, onnx::GraphProto& graph) {
    constexpr int64_t kBytesOfNode = 64;
    const Tensor* constant = output->constant();
    if (!constant || IsLarge(*constant) || model_->opset < 9) return false;
    if ((output->num_uses() > 1 || output->captured()) && constant->num_bytes() > kBytesOfNode) return false;
    RequireOpset(*exported_.proto, "", model_->opset);
    onnx::NodeProto& node = *graph.add_node();
    node.set_op_type("Constant");
    node.add_output(value_names_.Take(output->name().empty() ? "result" : output->name()));
    ToProto(Attribute{"value", *constant}, *node.add_attribute());
    Declare(node.output(0), constant->type(), *graph.add_output());
    return true;
  }

  absl::Status ExportBody(const Graph& body, onnx::GraphProto& proto) {
    Open(body, proto);
    if (IsUntouched(body) && std::cmp_equal(proto.output_size(), body.outputs().size())) {
      return ExportUntouchedBody(body, proto);
    }
    // Rewrites may have dropped inputs and outputs, so their notes go by name.
    onnx::GraphProto& old = *google::protobuf::Arena::Create<onnx::GraphProto>(exported_.arena.get());
    old.mutable_input()->Swap(proto.mutable_input());
    old.mutable_output()->Swap(proto.mutable_output());
    ABSL_RETURN_IF_ERROR(ExportInterfaceAndNodes(body, proto));
    HashMap<std::string_view, const onnx::ValueInfoProto*> inputs, outputs;
    for (const onnx::ValueInfoProto& info : old.input()) inputs[info.name()] = &info;
    for (const onnx::ValueInfoProto& info : old.output()) outputs[info.name()] = &info;
    for (int i = 0; i < proto.input_size(); ++i) {
      const auto found = inputs.find(body.inputs()[i]->name());
      if (found != inputs.end()) CopyNotes(*found->second, *proto.mutable_input(i));
    }
    for (int i = 0; i < proto.output_size(); ++i) {
      const auto found = outputs.find(body.output_names()[i]);
      if (found != outputs.end()) CopyNotes(*found->second, *proto.mutable_output(i));
    }
    return absl::OkStatus();
  }

  // Its interface and its declarations are those of the file.
  absl::Status ExportUntouchedBody(const Graph& body, onnx::GraphProto& proto) {
    *proto.mutable_value_info() = written_.at(&body)->notes.outline().value_info();
    ABSL_RETURN_IF_ERROR(ExportNodes(body, proto));
    for (int i = 0; i < proto.output_size(); ++i) proto.mutable_output(i)->set_name(NameOf(body.outputs()[i]));
    return absl::OkStatus();
  }

  absl::Status ExportInterfaceAndNodes(const Graph& body, onnx::GraphProto& proto) {
    for (const Value* input : body.inputs()) {
      if (!input->captured()) Declare(NameOf(input), distinct_.Renamed(input->type()), *proto.add_input());
    }
    ABSL_RETURN_IF_ERROR(ExportNodes(body, proto));
    HashSet<const Value*> returned;
    for (const Value* output : body.outputs()) {
      if (AddConstantNode(output, proto)) continue;
      std::string name = NameOf(output);
      // Runtimes want each output to have a node of its own in the body. Identity took sequences only late.
      const bool is_own_node = output->producer() && !output->constant();
      const bool must_stay =
          !output->captured() && (output->type().dtype == DType::kUndefined
                                      ? model_->opset < 16
                                      : !output->type().is_tensor() && !HasIdentity(output->type(), model_->opset));
      if (!returned.insert(output).second || (!is_own_node && !must_stay)) {
        const std::string source = std::exchange(name, value_names_.Take("result"));
        ABSL_RETURN_IF_ERROR(CheckIdentity(*output, source));
        AddIdentity(proto, source, name);
      }
      Declare(name, distinct_.Renamed(output->type()), *proto.add_output());
    }
    return absl::OkStatus();
  }

  const Model* model_;
  Strictness strictness_;
  Dim unnamed_;
  DistinctNames distinct_{*model_->graph};
  bool declares_sizes_ = true;
  ExportedModel exported_;
  NameTable value_names_;
  NameTable node_names_;
  HashMap<const Value*, std::string> names_;
  HashSet<const Value*> written_constants_;
  // The values whose types no tool can infer.
  HashSet<std::string> only_declared_;
  HashMap<std::pair<const void*, Sizes>, std::string> large_names_;
  UntouchedBodies untouched_{*model_->graph};
  // The names that the untouched bodies define.
  HashSet<std::string> inner_names_;
  // In the order in which they are written.
  std::deque<WrittenGraph> graphs_;
  HashMap<const Graph*, const WrittenGraph*> written_;
};

}  // namespace

absl::StatusOr<ExportedModel> Export(const Model& model, const Target& target, Strictness strictness) {
  return Exporter(model, target, strictness).Run();
}

}  // namespace graphopt
