#include "passes/autodiff/gradient.h"

#include "graphopt/ir/op_registry.h"
#include "ir/support/hash_map.h"

namespace graphopt::autodiff {
namespace {

// An unknown type may be a float, and a sequence may hold some.
bool MayHoldFloats(const Value* value) {
  return value && (IsFloat(value->type().dtype) || value->type().dtype == DType::kUndefined);
}

}  // namespace

int64_t Site::IntAttribute(std::string_view name) const {
  const Attributes attributes = node.op().attributes();
  return std::get<int64_t>(*FindAttribute(attributes, name));
}

OpId Named(std::string_view name) { return OpRegistry::Builtin().Find("", name).at(0)->id; }

const Gradient* FindGradient(const OpId& op) {
  static const auto kByOp = [] {
    HashMap<OpId, Gradient> by_op;
    for (const auto topic :
         {ElementwiseGradients, LayerGradients, LoopGradients, MovementGradients, ReductionGradients}) {
      for (const Gradient& gradient : topic()) by_op.emplace(gradient.op, gradient);
    }
    return by_op;
  }();
  const auto found = kByOp.find(op);
  return found == kByOp.end() ? nullptr : &found->second;
}

bool HandsOnGradient(const Value& result, int index) {
  const Node& node = *result.producer();
  if (!MayHoldFloats(&result) || !MayHoldFloats(node.operands_and_captures()[index])) return false;
  const Gradient* gradient = FindGradient(node.op().id());
  return !gradient || (gradient->formula && index < gradient->operands);
}

Expr PlaceAlong(Expr values, Expr indices, int64_t axis, Expr x) {
  const Expr given = indices.CastTo(DType::kInt64);
  const Expr place = Select(given < 0, given + x.Shape({axis}), given);
  return Select(x.Places(axis).Along(axis, x.rank()).Apply(ops::Equal{}, place), values, 0);
}

}  // namespace graphopt::autodiff
