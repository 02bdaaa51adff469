#include "ir/onnx/opsets/op_spelling.h"

#include <algorithm>

#include "ir/onnx/opsets/conformance.h"
#include "ir/ops/contrib/contrib.h"
#include "onnx/defs/schema.h"

namespace graphopt {
namespace {

Traits TraitsOf(const onnx::OpSchema* schema) {
  using Determinism = onnx::OpSchema::NodeDeterminism;
  // ONNX cannot tell for a function that it builds on demand. None of the reviewed ones draws random numbers.
  const Determinism determinism = schema ? schema->GetNodeDeterminism() : Determinism::NonDeterministic;
  const bool pure =
      determinism == Determinism::Unknown ? IsReviewed(*schema) : determinism == Determinism::Deterministic;
  const bool quantizes = schema && schema->Name().find("uantizeLinear") != std::string::npos;
  return (pure ? 0 : kNondeterministic) | (quantizes ? kQuantizes : 0);
}

}  // namespace

absl::StatusOr<Operator> Recognize(VersionedNode& node, int version, const OpRegistry& ops) {
  const onnx::OpSchema* schema = FindSchema(node.domain, node.op, version);
  const auto opaque = [&]() -> Operator {
    ops::Opaque op{node.domain, node.op, version, node.attributes};
    std::vector<bool> has_operand(node.operands.size());
    for (size_t i = 0; i < has_operand.size(); ++i) has_operand[i] = node.operands[i].is_present();
    const ops::ContribOp* contrib = ops::FindContribOp(op, has_operand, node.num_results);
    op.traits = contrib ? ops::TraitsOf(*contrib) : TraitsOf(schema);
    return op;
  };
  const auto defs = ops.Find(node.domain, node.op, version);
  if (defs.empty() || (schema ? !IsReviewed(*schema) : node.domain.empty())) return opaque();
  VersionedNode newest = node;
  if (schema) AddDefaults(*schema, newest.attributes);
  if (node.domain.empty() && !Upgrade(newest, version)) return opaque();
  const onnx::OpSchema* newest_schema = FindNewestSchema(node.domain, node.op);
  const auto is_default = [&](const Attribute& one) { return newest_schema && IsDefault(*newest_schema, one); };
  // The structs of one op may each take some of an attribute's values. It is wrong only if none does.
  absl::Status refusal;
  size_t refusals = 0;
  for (const OpDef* def : defs) {
    Attributes rest = newest.attributes;
    absl::StatusOr<Operator> op = Operator::FromAttributes(*def, rest);
    refusal.Update(op.status());
    refusals += !op.ok();
    if (op.ok() && std::ranges::all_of(rest, is_default)) {
      node = std::move(newest);
      return op;
    }
  }
  if (refusals == defs.size()) return refusal;
  return opaque();
}

absl::StatusOr<Attributes> AttributesIn(const Node& node, int version) {
  VersionedNode spelled = VersionedNode::Of(node);
  const onnx::OpSchema* schema = FindSchema(spelled.domain, spelled.op, version);
  if (const auto* opaque = node.As<ops::Opaque>()) {
    if (schema != FindSchema(node.op())) {
      const std::optional<ops::Opaque> moved = InOpset(*opaque, node.num_operands(), node.num_results(), version);
      if (!moved) return Unsupported("it has another meaning in opset ", version);
      spelled.attributes = moved->attributes;
    }
  } else if (spelled.domain.empty()) {
    ABSL_RETURN_IF_ERROR(Downgrade(spelled, version));
  }
  if (schema) AddDefaults(*schema, spelled.attributes);
  return spelled.attributes;
}

Attributes AttributesWithDefaults(const Operator& op) {
  Attributes attributes = op.attributes();
  if (const onnx::OpSchema* schema = FindSchema(op)) AddDefaults(*schema, attributes);
  return attributes;
}

}  // namespace graphopt
