#include "ir/onnx/import/import_graph.h"

#include <algorithm>

#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/pooling.h"
#include "ir/onnx/encoding/sparse.h"
#include "ir/onnx/export/loop_counter.h"
#include "ir/onnx/import/body_checks.h"
#include "ir/onnx/import/node_order.h"
#include "ir/onnx/notes.h"
#include "ir/onnx/opsets/conformance.h"
#include "ir/onnx/opsets/op_spelling.h"
#include "ir/onnx/opsets/unknown_ops.h"
#include "ir/support/hash_map.h"
#include "ir/types/symbols.h"
#include "onnx/defs/schema.h"

namespace graphopt {
namespace {

// What all graphs of one model share.
struct Environment {
  const OpRegistry* ops;
  ExternalData* external;
  std::map<std::string, int> opsets;
  int64_t max_rank = ModelLimits::kMostRank;
};

std::map<std::string, int> OpsetsOf(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports) {
  std::map<std::string, int> opsets;
  for (const onnx::OperatorSetIdProto& opset : imports) {
    opsets[CanonicalDomain(opset.domain())] = static_cast<int>(std::clamp<int64_t>(opset.version(), 0, INT32_MAX));
  }
  return opsets;
}

// Files for TensorRT's plug-ins often leave the import out. ONNX Runtime then takes the newest version that it knows.
int VersionIfNotImported(const std::string& domain) {
  const auto& ranges = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  return ranges.contains(domain) ? ranges.at(domain).second : 1;
}

absl::Status CheckAgainstSchema(const onnx::OpSchema& schema, const onnx::NodeProto& proto, const VersionedNode& node) {
  try {
    if (!schema.deprecated()) schema.Verify(proto);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return Invalid(error.what());
  }
  // ONNX's inference reads past its list of parts if the two differ.
  const auto* parts =
      node.op == "Split" ? std::get_if<int64_t>(FindAttribute(node.attributes, "num_outputs")) : nullptr;
  if (parts && *parts != node.num_results) return Invalid("num_outputs is ", *parts, ", but it has ", node.num_results);
  if (node.op == "Constant" && proto.attribute_size() != 1) return Invalid("it must have exactly one value");
  return CheckOperandTypes(schema, node);
}

// Exporters write -1 for "any size".
absl::Status CheckDeclaredSizes(const onnx::ValueInfoProto& input) {
  Sizes sizes;
  for (const auto& dim : input.type().tensor_type().shape().dim()) {
    if (dim.has_dim_value() && dim.dim_value() != -1) sizes.push_back(dim.dim_value());
  }
  if (CountElements(sizes)) return absl::OkStatus();
  return Invalid("input ", Quoted(input.name()), " has the impossible sizes ", ToString(sizes));
}

class GraphImporter {
 public:
  // A graph `is_untouched` if it lies within a body of an unknown op.
  GraphImporter(Environment& environment, Graph& graph, bool is_untouched = false)
      : environment_(&environment), graph_(&graph), is_untouched_(is_untouched) {}

  absl::Status Define(std::string_view name, Value* value) {
    if (value) graph_->SetName(value, std::string(name));
    if (value && value->type().shape && value->type().rank() > environment_->max_rank) {
      return Invalid(Quoted(name), " has rank ", value->type().rank(), ", over the limit of ", environment_->max_rank,
                     "; raise --max-rank");
    }
    if (initializers_.contains(name) || !values_.emplace(name, value).second) {
      return Invalid("the name ", Quoted(name), " is defined twice");
    }
    return absl::OkStatus();
  }

  // Initializers become nodes when they are first read, unless an input of their name is defined by then.
  absl::Status ImportContents(const onnx::GraphProto& proto) {
    for (HashSet<std::string_view> seen; const onnx::TensorProto& initializer : proto.initializer()) {
      if (!seen.insert(initializer.name()).second) {
        return Invalid("the initializer ", Quoted(initializer.name()), " is defined twice");
      }
      if (!values_.contains(initializer.name())) initializers_.emplace(initializer.name(), &initializer);
    }
    for (const auto* infos : {&proto.value_info(), &proto.output()}) {
      for (const onnx::ValueInfoProto& info : *infos) declared_[info.name()] = &info.type();
    }
    std::vector<std::string> outputs;
    for (const onnx::ValueInfoProto& output : proto.output()) outputs.push_back(output.name());
    for (HashSet<std::string_view> seen; const onnx::SparseTensorProto& sparse : proto.sparse_initializer()) {
      const auto found = values_.find(sparse.values().name());
      const bool is_default = found != values_.end() && found->second && !found->second->producer();
      if (!seen.insert(sparse.values().name()).second || !is_default) ABSL_RETURN_IF_ERROR(ImportSparse(sparse));
    }
    for (int i = 0; is_untouched_ && i < proto.initializer_size(); ++i) {
      ABSL_RETURN_IF_ERROR(Find(proto.initializer(i).name()).status());
    }
    ABSL_RETURN_IF_ERROR(ImportNodes(proto.node(), std::move(outputs)));
    // One that nothing reads is dropped, but if it is damaged then so is the file.
    for (const onnx::TensorProto& initializer : proto.initializer()) {
      if (initializers_.contains(initializer.name())) ABSL_RETURN_IF_ERROR(Read(initializer).status());
    }
    return absl::OkStatus();
  }

  absl::Status ImportNodes(const NodeProtos& nodes, std::vector<std::string> outputs) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<const onnx::NodeProto*> order, SortNodes(nodes));
    for (const onnx::NodeProto* proto : order) {
      absl::StatusOr<NodeSpec> spec = ReadNode(*proto);
      if (!spec.ok()) return WithContext(Describe(*proto), spec.status());
      // A failure describes the node by this name.
      if (proto->name().empty()) spec->origin.name = spec->origin.sources[0];
      ABSL_ASSIGN_OR_RETURN(Node* const node, graph_->Insert(*std::move(spec)));
      graph_->mutable_origin(*node).name = proto->name();
      for (int i = 0; i < node->num_results(); ++i) {
        if (!proto->output(i).empty()) ABSL_RETURN_IF_ERROR(Define(proto->output(i), node->result(i)));
      }
    }
    Values values;
    for (const std::string& name : outputs) {
      const absl::StatusOr<Value*> value = Find(name);
      if (!value.ok() || !*value) return Invalid("nothing defines the output ", Quoted(name));
      values.push_back(*value);
    }
    graph_->SetOutputs(std::move(values), std::move(outputs));
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Read(const onnx::TensorProto& initializer) {
    absl::StatusOr<Tensor> tensor = FromProto(initializer, *environment_->external);
    if (!tensor.ok()) return WithContext(absl::StrCat("initializer ", Quoted(initializer.name())), tensor.status());
    return tensor;
  }

 private:
  // Null for the empty name.
  absl::StatusOr<Value*> Find(std::string_view name) {
    if (name.empty()) return nullptr;
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    const auto initializer = initializers_.find(name);
    if (initializer == initializers_.end()) return Invalid("it reads ", Quoted(name), ", which nothing defines");
    ABSL_ASSIGN_OR_RETURN(const Tensor tensor, Read(*initializer->second));
    initializers_.erase(initializer);
    Value* value = AddConstant(tensor);
    ABSL_RETURN_IF_ERROR(Define(name, value));
    return value;
  }

  Value* AddConstant(const Tensor& tensor) { return (*graph_->Insert({ops::Constant{tensor}}))->result(); }

  // It stays sparse, as the Constant node that says the same.
  absl::Status ImportSparse(const onnx::SparseTensorProto& sparse) {
    onnx::AttributeProto attribute;
    attribute.set_type(onnx::AttributeProto::SPARSE_TENSOR);
    *attribute.mutable_sparse_tensor() = sparse;
    attribute.set_name("sparse_value");
    absl::StatusOr<Attribute> value = FromProto(attribute, *environment_->external);
    if (!value.ok()) return WithContext(absl::StrCat("initializer ", Quoted(sparse.values().name())), value.status());
    const int version = std::max(environment_->opsets[""], kFirstOpsetWithSparseConstant);
    const ops::Opaque op{.name = "Constant", .version = version, .attributes = {*std::move(value)}, .traits = 0};
    ABSL_ASSIGN_OR_RETURN(Node* const node, graph_->Insert({op}));
    return Define(sparse.values().name(), node->result());
  }

  absl::StatusOr<NodeSpec> ReadNode(const onnx::NodeProto& proto) {
    VersionedNode node{CanonicalDomain(proto.domain()), proto.op_type(), {}, {}, proto.output_size()};
    if (node.op.empty()) return Invalid("it has no op");
    auto opset = environment_->opsets.find(node.domain);
    if (opset == environment_->opsets.end()) {
      opset = environment_->opsets.emplace(node.domain, VersionIfNotImported(node.domain)).first;
    }
    // Each result of a Split is a part, named or not.
    while (node.op != "Split" && node.num_results > 0 && proto.output(node.num_results - 1).empty()) --node.num_results;
    for (const std::string& name : proto.input()) {
      ABSL_ASSIGN_OR_RETURN(node.operands.emplace_back().value, Find(name));
    }
    std::map<std::string, const onnx::GraphProto*> bodies;
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      if (attribute.type() == onnx::AttributeProto::GRAPHS) return Unsupported("a list of subgraphs is not supported");
      if (!attribute.ref_attr_name().empty()) {
        return Invalid("it refers to the attribute ", Quoted(attribute.ref_attr_name()), ", but is in no function");
      }
      if (attribute.has_g()) {
        bodies[attribute.name()] = &attribute.g();
      } else {
        ABSL_ASSIGN_OR_RETURN(node.attributes.emplace_back(), FromProto(attribute, *environment_->external));
      }
    }
    const onnx::OpSchema* schema = FindSchema(node.domain, node.op, opset->second);
    if (schema) ABSL_RETURN_IF_ERROR(CheckAgainstSchema(*schema, proto, node));

    ABSL_ASSIGN_OR_RETURN(Operator op, Recognize(node, opset->second, *environment_->ops));
    if (const auto* opaque = op.As<ops::Opaque>()) op = Complete(*opaque, proto);
    if (op.Is<ops::AveragePool>()) {
      ops::AveragePool pool = *op.As<ops::AveragePool>();
      pool.is_before_opset_19 = opset->second < 19;
      op = pool;
    }
    const bool is_untouched = is_untouched_ || IsUnknown(op);
    const std::string& source = proto.name().empty() && !proto.output().empty() ? proto.output(0) : proto.name();
    NodeSpec spec{.op = op, .num_results = node.num_results, .origin = {proto.name(), {source}}};
    for (const VersionedNode::Operand& operand : node.operands) {
      spec.operands.push_back(operand.value || !operand.is_present() ? operand.value : AddConstant(operand.literal));
    }
    if (!bodies.empty()) ABSL_RETURN_IF_ERROR(ReadBodies(proto, bodies, is_untouched, spec));
    ABSL_ASSIGN_OR_RETURN(spec.origin.annotations, NotesOf(proto, is_untouched, *environment_->external));
    return spec;
  }

  // Adds what only the file can say about an op that has no struct.
  ops::Opaque Complete(ops::Opaque op, const onnx::NodeProto& proto) const {
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      if (attribute.has_g()) op.body_names.push_back(attribute.name());
    }
    for (const std::string& name : proto.output()) {
      const auto found = declared_.find(name);
      op.declared_results.push_back(found == declared_.end() ? Type{} : FromProto(*found->second));
    }
    return op;
  }

  absl::Status ReadBodies(const onnx::NodeProto& proto, const std::map<std::string, const onnx::GraphProto*>& bodies,
                          bool is_untouched, NodeSpec& spec) {
    const std::vector<std::string_view> captured = CapturedNames(proto);
    for (const std::string_view name : captured) {
      ABSL_ASSIGN_OR_RETURN(spec.captures.emplace_back(), Find(name));
    }
    for (const std::string& name : spec.op.body_names()) {
      if (!bodies.contains(name)) return Invalid("its subgraph ", name, " is missing");
      Graph& body = *spec.bodies.emplace_back(Graph::NewBody());
      ABSL_RETURN_IF_ERROR(
          GraphImporter(*environment_, body, is_untouched).ImportBody(*bodies.at(name), captured, spec.captures));
    }
    std::erase(spec.captures, nullptr);
    return spec.op.Is<ops::Loop>() && !is_untouched ? KeepDeclaredRanks(spec, *graph_) : absl::OkStatus();
  }

  absl::Status ImportBody(const onnx::GraphProto& proto, const std::vector<std::string_view>& captured_names,
                          const Values& captures) {
    for (const onnx::ValueInfoProto& input : proto.input()) {
      const auto is_it = [&](const onnx::TensorProto& initializer) { return initializer.name() == input.name(); };
      const auto is_sparse_it = [&](const onnx::SparseTensorProto& sparse) { return is_it(sparse.values()); };
      if (std::ranges::any_of(proto.initializer(), is_it)) continue;
      if (std::ranges::any_of(proto.sparse_initializer(), is_sparse_it)) continue;
      // The sizes may change from one run of the body to the next.
      Type type = FromProto(input.type());
      if (type.shape) std::ranges::fill(*type.shape, Dim::Unknown());
      ABSL_RETURN_IF_ERROR(Define(input.name(), graph_->AddInput("", std::move(type))));
    }
    // A name that another body of the node captures may be this body's own.
    HashMap<std::string_view, Value*> outer;
    for (size_t i = 0; i < captures.size(); ++i) {
      outer[captured_names[i]] =
          captures[i] ? graph_->AddInput(std::string(captured_names[i]), captures[i]->type()) : nullptr;
    }
    for (const onnx::TensorProto& initializer : proto.initializer()) outer.erase(initializer.name());
    for (const onnx::SparseTensorProto& sparse : proto.sparse_initializer()) outer.erase(sparse.values().name());
    for (const onnx::NodeProto& node : proto.node()) {
      for (const std::string& name : node.output()) outer.erase(name);
    }
    values_.insert(outer.begin(), outer.end());
    return ImportContents(proto);
  }

  Environment* environment_;
  Graph* graph_;
  bool is_untouched_;
  HashMap<std::string_view, Value*> values_;
  HashMap<std::string_view, const onnx::TensorProto*> initializers_;
  HashMap<std::string_view, const onnx::TypeProto*> declared_;
};

}  // namespace

absl::StatusOr<Model> ImportModel(const onnx::ModelProto& proto, ExternalData& external, const OpRegistry& ops,
                                  const ModelLimits& limits) {
  Environment environment{&ops, &external, OpsetsOf(proto.opset_import()),
                          std::min(limits.max_rank, ModelLimits::kMostRank)};
  if (proto.ir_version() < 3) environment.opsets.try_emplace("", 1);
  Model model;
  model.opset = environment.opsets.try_emplace("", kLatestOpset).first->second;
  if (model.opset < 1 || model.opset > kLatestOpset) {
    return Unsupported("it uses opset ", model.opset, ", but this build reads 1 to ", kLatestOpset,
                       "; export the model for one of those");
  }
  GraphImporter importer(environment, *model.graph);
  HashMap<std::string_view, const onnx::TensorProto*> initializers;
  for (const onnx::TensorProto& tensor : proto.graph().initializer()) initializers[tensor.name()] = &tensor;
  for (const onnx::ValueInfoProto& input : proto.graph().input()) {
    ABSL_RETURN_IF_ERROR(CheckDeclaredSizes(input));
    if (const auto found = initializers.find(input.name()); found != initializers.end()) {
      // Before IR version 4, being listed as an input did not make an initializer one.
      if (proto.ir_version() < 4) continue;
      ABSL_ASSIGN_OR_RETURN(model.defaults[input.name()], importer.Read(*found->second));
    }
    const Type type = WithOwnSymbols(FromProto(input.type()), static_cast<int>(model.graph->inputs().size()));
    ABSL_RETURN_IF_ERROR(importer.Define(input.name(), model.graph->AddInput("", type)));
  }
  for (const onnx::SparseTensorProto& sparse : proto.graph().sparse_initializer()) {
    const std::string& name = sparse.values().name();
    if (std::ranges::count(model.graph->inputs(), name, &Value::name) == 0) continue;
    absl::StatusOr<Tensor> dense = Densify(sparse, external);
    if (!dense.ok()) return WithContext(absl::StrCat("initializer ", Quoted(name)), dense.status());
    if (!model.defaults.emplace(name, *std::move(dense)).second) {
      return Invalid("the initializer ", Quoted(name), " is defined twice");
    }
  }
  ABSL_RETURN_IF_ERROR(importer.ImportContents(proto.graph()));
  ABSL_RETURN_IF_ERROR(CheckBodies(*model.graph));
  return model;
}

absl::StatusOr<std::unique_ptr<Graph>> ImportFunction(const onnx::FunctionProto& function,
                                                      absl::Span<Value* const> arguments, int num_results) {
  ExternalData none;
  Environment environment{&OpRegistry::Builtin(), &none, OpsetsOf(function.opset_import())};
  environment.opsets.try_emplace("", kLatestOpset);
  std::unique_ptr<Graph> graph = Graph::NewBody();
  GraphImporter importer(environment, *graph);
  for (int i = 0; i < function.input_size(); ++i) {
    const Value* argument = i < std::ssize(arguments) ? arguments[i] : nullptr;
    ABSL_RETURN_IF_ERROR(
        importer.Define(function.input(i), argument ? graph->AddInput("", argument->type()) : nullptr));
  }
  if (num_results > function.output_size()) return Invalid("it has at most ", function.output_size(), " results");
  ABSL_RETURN_IF_ERROR(
      importer.ImportNodes(function.node(), {function.output().begin(), function.output().begin() + num_results}));
  return graph;
}

}  // namespace graphopt
