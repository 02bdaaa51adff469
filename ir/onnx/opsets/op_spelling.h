// Between a node as some opset spells it and the op that the IR has for it. Free of ONNX's types.
#pragma once

#include "graphopt/ir/op_registry.h"
#include "ir/onnx/opsets/opset_history.h"

namespace graphopt {

// The op struct that says what `node` does in `version` of its domain; `node` then has that op's operands. If there is
// none, an ops::Opaque without bodies or declared results.
absl::StatusOr<Operator> Recognize(VersionedNode& node, int version, const OpRegistry& ops);

// The attributes of `node` as `version` of its domain spells them, defaults included.
absl::StatusOr<Attributes> AttributesIn(const Node& node, int version);
// Those of `op` in its own version, with the defaults that an ops::Opaque leaves out.
Attributes AttributesWithDefaults(const Operator& op);

}  // namespace graphopt
