#include "ir/onnx/legacy.h"

#include <algorithm>

#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/shape.h"

namespace graphopt {
namespace {

int64_t IntOr(const ops::Opaque& op, std::string_view name, int64_t otherwise) {
  const auto* value = std::get_if<int64_t>(FindAttribute(op.attributes, name));
  return value ? *value : otherwise;
}

// Today's op of that name.
absl::StatusOr<Operator> Current(std::string_view name, Attributes attributes) {
  const auto defs = OpRegistry::Builtin().Find("", name);
  if (defs.empty()) return Unsupported(name, " is not implemented");
  return Operator::FromAttributes(*defs.front(), attributes);
}

// Softmax and its like worked on the rows of the flattened operand.
absl::StatusOr<Values> OverFlattenedRows(const ops::Opaque& op, const Node& node, Builder& b) {
  ABSL_ASSIGN_OR_RETURN(const Operator over_rows, Current(op.name, {{"axis", int64_t{1}}}));
  Value* x = node.operand(0);
  Value* rows = b.Add(over_rows, b.Add(ops::Flatten{IntOr(op, "axis", 1)}, x));
  return Values{b.Add(ops::Reshape{.allowzero = true}, rows, b.Add(ops::Shape{}, x))};
}

struct Row {
  std::string_view op;
  int before;
  LegacyDecomposition decompose;
};
constexpr Row kRows[] = {
    {"Hardmax", 13, OverFlattenedRows},
    {"LogSoftmax", 13, OverFlattenedRows},
    {"Softmax", 13, OverFlattenedRows},
};

}  // namespace

LegacyDecomposition FindLegacyDecomposition(const ops::Opaque& op) {
  const Row* found = std::ranges::find(kRows, op.name, &Row::op);
  return op.domain.empty() && found != std::end(kRows) && op.version < found->before ? found->decompose : nullptr;
}

}  // namespace graphopt
