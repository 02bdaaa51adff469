// Takes an op apart by the function that defines it in ONNX.
#include <algorithm>
#include <set>

#include "ir/graph/schemas.h"
#include "ir/onnx/import/import_graph.h"
#include "ir/onnx/opsets/conformance.h"
#include "ir/onnx/opsets/legacy.h"
#include "ir/ops/contrib/contrib.h"
#include "onnx/defs/schema.h"
#include "onnx/shape_inference/attribute_binder.h"

namespace graphopt {
namespace {

// ONNX splices a node's bodies into its function. It is given a body of one node in this domain, named like the
// attribute, and the real body takes that node's place after import.
constexpr char kBodyDomain[] = "graphopt.body";

void AddBodyStandIn(const Node& node, int index, onnx::NodeProto& call) {
  onnx::AttributeProto& attribute = *call.add_attribute();
  attribute.set_name(node.op().body_names()[index]);
  attribute.set_type(onnx::AttributeProto::GRAPH);
  onnx::GraphProto& graph = *attribute.mutable_g();
  onnx::NodeProto& stand_in = *graph.add_node();
  stand_in.set_domain(kBodyDomain);
  stand_in.set_op_type(attribute.name());
  for (const Value* input : node.body(index).inputs()) {
    if (input->captured()) continue;
    stand_in.add_input(absl::StrCat(attribute.name(), "_argument_", input->index()));
    graph.add_input()->set_name(*stand_in.input().rbegin());
  }
  for (size_t i = 0; i < node.body(index).outputs().size(); ++i) {
    stand_in.add_output(absl::StrCat(attribute.name(), "_result_", i));
    graph.add_output()->set_name(*stand_in.output().rbegin());
  }
}

// Also gives `function` the node's captures as its last inputs.
absl::Status ReplaceBodyStandIns(const Node& node, Graph& function) {
  Values captures;
  for (const Value* capture : node.captures()) captures.push_back(function.AddInput("", capture->type()));
  const std::vector<std::string> names = node.op().body_names();
  for (Node& stand_in : function.nodes()) {
    if (stand_in.op().domain() != kBodyDomain) continue;
    const auto index = static_cast<int>(std::ranges::find(names, stand_in.op().name()) - names.begin());
    Values arguments = stand_in.CopyOperands();
    arguments.insert(arguments.end(), captures.begin(), captures.end());
    Builder builder(function, &stand_in);
    const Values results = builder.Inline(node.body(index), arguments);
    ABSL_RETURN_IF_ERROR(builder.status());
    for (Value* result : stand_in.results()) function.ReplaceAllUses(result, results[result->index()]);
    function.Erase(stand_in);
  }
  return absl::OkStatus();
}

// ONNX's functions reshape to sizes that they read from their operands, and forget that one may be 0.
void TakeComputedSizesLiterally(onnx::FunctionProto& function) {
  const auto is_old = [](const auto& opset) { return CanonicalDomain(opset.domain()).empty() && opset.version() < 14; };
  if (std::ranges::any_of(function.opset_import(), is_old)) return;
  std::set<std::string> constants;
  std::set<std::string> computed_shapes;
  for (onnx::NodeProto& node : *function.mutable_node()) {
    const auto is_constant = [&](const std::string& name) { return constants.contains(name); };
    if (node.op_type() == "Constant") constants.insert(node.output(0));
    if (node.op_type() == "Concat" && std::ranges::none_of(node.input(), is_constant)) {
      computed_shapes.insert(node.output(0));
    }
    if (node.op_type() == "Reshape" && node.attribute().empty() && computed_shapes.contains(node.input(1))) {
      ToProto(Attribute{"allowzero", int64_t{1}}, *node.add_attribute());
    }
  }
}

// The function with the node's attributes in place of its references to them.
std::optional<onnx::FunctionProto> FunctionFor(const Node& node, const onnx::OpSchema& schema) {
  onnx::NodeProto call = WithAttributes(node.op(), schema);
  // Outside an arena, a type that runs out of memory while it is filled cannot be destroyed.
  google::protobuf::Arena arena;
  std::vector<onnx::TypeProto> types;
  types.reserve(node.num_operands());
  for (int i = 0; i < node.num_operands(); ++i) {
    call.add_input(node.operand(i) ? absl::StrCat("operand_", i) : "");
    onnx::TypeProto& type = *google::protobuf::Arena::Create<onnx::TypeProto>(&arena);
    if (node.operand(i)) ToProto(node.operand(i)->type(), type);
    types.push_back(type);
  }
  for (int i = 0; i < node.num_results(); ++i) call.add_output(absl::StrCat("result_", i));
  for (int i = 0; i < node.num_bodies(); ++i) AddBodyStandIn(node, i, call);
  // Some of ONNX's builders crash on an operand without a type.
  const auto is_untyped = [](const Value* operand) { return operand && operand->type().dtype == DType::kUndefined; };
  onnx::FunctionProto function;
  if (schema.HasFunction()) {
    function = *schema.GetFunction(schema.function_opset_versions().back());
  } else if (std::ranges::any_of(node.operands(), is_untyped) ||
             !schema.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(call, types), function,
                                                   schema.context_dependent_function_opset_versions().back())) {
    return std::nullopt;
  }
  onnx::internal::AttributeBinder::BindAttributes(call, function);
  TakeComputedSizesLiterally(function);
  function.add_opset_import()->set_domain(kBodyDomain);
  return function;
}

bool IsFunction(const onnx::OpSchema* schema) {
  return schema && (schema->HasFunction() || schema->HasContextDependentFunction());
}

}  // namespace

bool HasSchemaDecomposition(const Node& node) {
  const auto* opaque = node.As<ops::Opaque>();
  return (opaque && FindLegacyDecomposition(*opaque)) || IsFunction(FindSchema(node.op())) || ops::FindContribOp(node);
}

absl::StatusOr<Values> ExpandSchemaFunction(const Node& node, Builder& builder) try {
  const onnx::OpSchema* schema = FindSchema(node.op());
  if (!IsFunction(schema)) return Unsupported("this op is not implemented");
  const std::optional<onnx::FunctionProto> function = FunctionFor(node, *schema);
  if (!function) return Unsupported("ONNX has no definition of it for these operands");
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> body,
                        ImportFunction(*function, node.operands(), node.num_results()));
  ABSL_RETURN_IF_ERROR(ReplaceBodyStandIns(node, *body));
  Values present(node.operands_and_captures().begin(), node.operands_and_captures().end());
  std::erase(present, nullptr);
  return builder.Inline(*body, present);
} catch (const std::runtime_error& error) {
  return Invalid(error.what());
}

absl::StatusOr<Values> ops::Opaque::Decompose(const Node& node, Builder& b) const {
  if (const ContribOp* contrib = FindContribOp(node))
    return ExpandContribOp(*contrib, *this, node.operands(), node.num_results(), b);
  const LegacyDecomposition legacy = FindLegacyDecomposition(*this);
  return legacy ? legacy(*this, node, b) : ExpandSchemaFunction(node, b);
}

}  // namespace graphopt
