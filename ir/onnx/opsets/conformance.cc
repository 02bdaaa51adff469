#include "ir/onnx/opsets/conformance.h"

#include <algorithm>

#include "graphopt/ir/onnx.h"
#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/core.h"
#include "ir/onnx/encoding/protos.h"
#include "ir/onnx/opsets/reviewed_versions.h"
#include "ir/support/guard.h"
#include "onnx/defs/schema.h"

namespace graphopt {
namespace {

using Parameters = std::vector<onnx::OpSchema::FormalParameter>;

std::optional<Attribute> DefaultOf(const onnx::OpSchema::Attribute& declared) {
  if (declared.default_value.type() == onnx::AttributeProto::UNDEFINED) return std::nullopt;
  ExternalData none;
  absl::StatusOr<Attribute> value = FromProto(declared.default_value, none);
  if (!value.ok()) return std::nullopt;
  return Attribute{declared.name, std::move(value->value)};
}

// A variadic parameter is the last, and covers every position from its own on.
const onnx::OpSchema::FormalParameter* ParameterAt(const Parameters& parameters, size_t index) {
  if (index < parameters.size()) return &parameters[index];
  return !parameters.empty() && parameters.back().GetOption() == onnx::OpSchema::Variadic ? &parameters.back()
                                                                                          : nullptr;
}

bool Accepts(const onnx::OpSchema::FormalParameter& parameter, const Type& type) {
  // Only the element type is compared for containers, whose kind inference may have lost track of.
  const std::string spelling = absl::StrCat("tensor(", Name(type.dtype), ")");
  return type.dtype == DType::kUndefined || std::ranges::any_of(parameter.GetTypes(), [&](const std::string* allowed) {
           return type.is_tensor() ? *allowed == spelling : allowed->find(spelling, 1) != std::string::npos;
         });
}

absl::Status ConformAttributes(const onnx::OpSchema& schema, const onnx::OpSchema& newest, VersionedNode& node) {
  Attributes kept;
  for (Attribute& attribute : node.attributes) {
    if (!schema.attributes().contains(attribute.name)) {
      if (!IsDefault(newest, attribute)) return Unsupported("its attribute ", attribute.name, " needs a later opset");
    } else if (!IsDefault(schema, attribute)) {
      kept.push_back(std::move(attribute));
    }
  }
  node.attributes = std::move(kept);
  return absl::OkStatus();
}

absl::Status ConformCounts(const onnx::OpSchema& schema, const VersionedNode& node) {
  if (std::ssize(node.operands) < schema.min_input() || std::ssize(node.operands) > schema.max_input()) {
    return Unsupported("it cannot have ", node.operands.size(), " operands");
  }
  if (node.num_results > schema.max_output()) return Unsupported("it cannot have ", node.num_results, " results");
  return absl::OkStatus();
}

bool HaveOneShape(absl::Span<Value* const> first, absl::Span<Value* const> second) {
  return std::ranges::equal(first, second, [](const Value* a, const Value* b) {
    return !Contradict({a->type().dtype, a->type().shape}, {b->type().dtype, b->type().shape});
  });
}

// Of the versions of the op that are in force from one opset to the other, in either order.
bool AreAllReviewed(const ops::Opaque& op, int first, int second) {
  for (int version = std::min(first, second); version <= std::max(first, second); ++version) {
    const onnx::OpSchema* schema = FindSchema(op.domain, op.name, version);
    if (schema && !IsReviewed(*schema)) return false;
  }
  return true;
}

// Runtimes have ops of their own in the default domain, and ONNX once had experimental ones there.
absl::Status CheckUnlisted(const ops::Opaque& op, const onnx::OpSchema* in_target, int opset) {
  constexpr int kWithoutExperiments = 10;
  constexpr std::string_view kExperiments[] = {"Affine",          "ConstantFill", "Crop",        "DynamicSlice",
                                               "GivenTensorFill", "GRUUnit",      "ImageScaler", "ParametricSoftplus",
                                               "Scale",           "ScaledTanh"};
  if (in_target) return Unsupported("it is not ONNX's op of that name, which came after opset ", op.version);
  if (op.version < kWithoutExperiments && opset >= kWithoutExperiments &&
      std::ranges::count(kExperiments, op.name) > 0) {
    return Unsupported("it was removed in opset ", kWithoutExperiments);
  }
  return absl::OkStatus();
}

}  // namespace

const onnx::OpSchema* FindSchema(const std::string& domain, const std::string& op, int version) {
  return onnx::OpSchemaRegistry::Schema(op, version, domain);
}

const onnx::OpSchema* FindNewestSchema(const std::string& domain, const std::string& op) {
  const onnx::OpSchema* schema = FindSchema(domain, op, kLatestOpset);
  while (schema && !IsReviewed(*schema)) schema = FindSchema(domain, op, schema->since_version() - 1);
  return schema;
}

const onnx::OpSchema* FindSchema(const Operator& op) {
  if (const auto* opaque = op.As<ops::Opaque>()) return FindSchema(opaque->domain, opaque->name, opaque->version);
  return FindNewestSchema(std::string(op.domain()), std::string(op.name()));
}

bool IsReviewed(const onnx::OpSchema& schema) {
  return IsReviewed(schema.domain(), schema.Name(), schema.since_version());
}

void AddDefaults(const onnx::OpSchema& schema, Attributes& attributes) {
  for (const auto& [name, declared] : schema.attributes()) {
    if (FindAttribute(attributes, name)) continue;
    if (std::optional<Attribute> value = DefaultOf(declared)) attributes.push_back(*std::move(value));
  }
}

bool IsDefault(const onnx::OpSchema& schema, const Attribute& attribute) {
  const auto found = schema.attributes().find(attribute.name);
  return found != schema.attributes().end() && DefaultOf(found->second) == attribute;
}

onnx::NodeProto WithAttributes(const Operator& op, const onnx::OpSchema& schema) {
  Attributes attributes = op.attributes();
  AddDefaults(schema, attributes);
  onnx::NodeProto proto;
  proto.set_op_type(schema.Name());
  proto.set_domain(schema.domain());
  for (const Attribute& attribute : attributes) ToProto(attribute, *proto.add_attribute());
  return proto;
}

absl::Status CheckOperandTypes(const onnx::OpSchema& schema, const VersionedNode& node) {
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const onnx::OpSchema::FormalParameter* parameter = ParameterAt(schema.inputs(), i);
    const Value* value = node.operands[i].value;
    if (parameter && value && !Accepts(*parameter, value->type())) {
      return Invalid("its operand ", parameter->GetName(), " cannot be ", value->type().ToString());
    }
    if (parameter && parameter->GetOption() != onnx::OpSchema::Optional && !node.operands[i].is_present()) {
      return Invalid("its operand ", parameter->GetName(), " is missing");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<VersionedNode> SpellForOpset(const Node& node, int opset) {
  VersionedNode spelled = VersionedNode::Of(node);
  if (!spelled.domain.empty()) return spelled;
  const onnx::OpSchema* own = FindSchema(node.op());
  const onnx::OpSchema* schema = FindSchema("", spelled.op, opset);
  if (const auto* opaque = node.As<ops::Opaque>()) {
    if (!own) ABSL_RETURN_IF_ERROR(CheckUnlisted(*opaque, schema, opset));
    if (own && own != schema) return Unsupported("only its version ", own->since_version(), " is understood");
    return spelled;
  }
  if (!schema || !own) return Unsupported("it is not in opset ", opset);
  if (!IsReviewed(*schema)) return Unsupported("this build does not know its version ", schema->since_version());
  ABSL_RETURN_IF_ERROR(Downgrade(spelled, opset));
  ABSL_RETURN_IF_ERROR(ConformAttributes(*schema, *own, spelled));
  ABSL_RETURN_IF_ERROR(ConformCounts(*schema, spelled));
  return spelled;
}

// An attribute that a later version adds has the earlier behaviour as its default, or else ChangesUnseen says so.
std::optional<ops::Opaque> InOpset(const ops::Opaque& op, int num_operands, int num_results, int opset) {
  const onnx::OpSchema* own = FindSchema(op.domain, op.name, op.version);
  const onnx::OpSchema* other = FindSchema(op.domain, op.name, opset);
  if (!own || !other || own == other || other->deprecated() || ChangesUnseen(op.name, op.version, opset) ||
      !AreAllReviewed(op, op.version, opset)) {
    return std::nullopt;
  }
  VersionedNode node{op.domain, op.name, op.attributes, std::vector<VersionedNode::Operand>(num_operands), num_results};
  AddDefaults(*own, node.attributes);
  if (!ConformAttributes(*other, *own, node).ok() || !ConformCounts(*other, node).ok()) return std::nullopt;
  for (const auto& [name, declared] : other->attributes()) {
    if (declared.required && !FindAttribute(node.attributes, name) && std::ranges::count(op.body_names, name) == 0) {
      return std::nullopt;
    }
  }
  ops::Opaque moved = op;
  moved.version = opset;
  moved.attributes = std::move(node.attributes);
  return moved;
}

Sizes NeedlessInt64Operands(const Node& node, int opset) {
  constexpr std::string_view kExempt[] = {"Cast", "CastLike", "Shape", "Size"};
  const onnx::OpSchema* schema = FindSchema(std::string(node.op().domain()), std::string(node.op().name()), opset);
  Sizes positions;
  if (!schema || node.num_bodies() > 0 || std::ranges::count(kExempt, node.op().name()) > 0) return positions;
  for (int i = 0; i < node.num_operands(); ++i) {
    const onnx::OpSchema::FormalParameter* parameter = ParameterAt(schema->inputs(), i);
    const Type* type = node.operand(i) ? &node.operand(i)->type() : nullptr;
    if (parameter && type && type->is_tensor() && type->dtype == DType::kInt64 && Accepts(*parameter, {DType::kInt32}))
      positions.push_back(i);
  }
  return positions;
}

bool IsOptionalResult(const Operator& op, int index) {
  const onnx::OpSchema* schema = FindSchema(op);
  // Of an op without a schema, only a result that was left out in the file is without a name.
  if (!schema) return op.Is<ops::Opaque>();
  const onnx::OpSchema::FormalParameter* parameter = ParameterAt(schema->outputs(), index);
  return parameter && parameter->GetOption() == onnx::OpSchema::Optional;
}

absl::Status CheckExportable(const Node& node, int opset) try {
  if (node.Is<ops::Constant>()) return absl::OkStatus();
  if (opset < 11 && node.Is<ops::If>() && !HaveOneShape(node.body(0).outputs(), node.body(1).outputs())) {
    return Unsupported("its branches must give the same shapes before opset 11");
  }
  ABSL_ASSIGN_OR_RETURN(const VersionedNode spelled, SpellForOpset(node, opset));
  const onnx::OpSchema* schema = spelled.domain.empty() ? FindSchema("", spelled.op, opset) : nullptr;
  if (!schema) return absl::OkStatus();
  for (int i = 0; i < node.num_results(); ++i) {
    const onnx::OpSchema::FormalParameter* parameter = ParameterAt(schema->outputs(), i);
    if (parameter && !Accepts(*parameter, node.result(i)->type())) {
      return Unsupported("its result cannot be ", node.result(i)->type().ToString(), " in opset ", opset);
    }
  }
  return CheckOperandTypes(*schema, spelled);
} catch (...) {
  return Caught("check a node");
}

}  // namespace graphopt
