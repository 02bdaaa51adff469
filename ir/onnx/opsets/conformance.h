// Holds nodes against the schemas of their ops.
#pragma once

#include "graphopt/ir/graph.h"
#include "graphopt/ir/ops/core.h"
#include "ir/onnx/opsets/opset_history.h"

namespace graphopt_onnx {
class NodeProto;
class OpSchema;
}  // namespace graphopt_onnx
namespace onnx = graphopt_onnx;

namespace graphopt {

// The version of the op that is in force in `version` of `domain`; null if ONNX has none.
const onnx::OpSchema* FindSchema(const std::string& domain, const std::string& op, int version);
// The newest that is reviewed, which is what the op's struct means.
const onnx::OpSchema* FindNewestSchema(const std::string& domain, const std::string& op);
// The one whose meaning `op` has.
const onnx::OpSchema* FindSchema(const Operator& op);
// See reviewed_versions.h.
bool IsReviewed(const onnx::OpSchema& schema);

// Appends the attributes that are absent and have a default.
void AddDefaults(const onnx::OpSchema& schema, Attributes& attributes);
bool IsDefault(const onnx::OpSchema& schema, const Attribute& attribute);

// A node without operands or results, whose attributes include the defaults.
onnx::NodeProto WithAttributes(const Operator& op, const onnx::OpSchema& schema);

absl::Status CheckOperandTypes(const onnx::OpSchema& schema, const VersionedNode& node);

// How `node` is written in a model of `opset`, without the attributes that have their default values.
absl::StatusOr<VersionedNode> SpellForOpset(const Node& node, int opset);

// Fails, with the reason, if opset `opset` of ONNX cannot express `node`.
absl::Status CheckExportable(const Node& node, int opset);

// The same op as `opset` has it, if nothing that a node with this many operands and results uses is different there.
std::optional<ops::Opaque> InOpset(const ops::Opaque& op, int num_operands, int num_results, int opset);

// The positions of the int64 operands that could be int32 in `opset`. None for an op that only converts or measures
// one.
Sizes NeedlessInt64Operands(const Node& node, int opset);

// Whether result `index` of the op may be left out.
bool IsOptionalResult(const Operator& op, int index);

}  // namespace graphopt
