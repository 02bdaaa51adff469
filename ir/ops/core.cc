#include "graphopt/ir/ops/core.h"

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/graph/inference.h"

namespace graphopt::ops {

absl::Status Constant::Infer(InferContext& c) const {
  if (value.dtype() == DType::kUndefined) return Invalid("it has no value");
  Type type = value.type();
  if (CanHaveContents(type)) type.contents = ToDims(value.ToInts());
  return c.Yield(std::move(type));
}

absl::Status Constant::Evaluate(EvalContext& c) const { return c.Yield(value); }

absl::Status Identity::Infer(InferContext& c) const { return c.Yield(c.type(0)); }
absl::Status Identity::Evaluate(EvalContext& c) const { return c.Yield(c.datum(0)); }

void RegisterCoreOps(OpRegistry& registry) { registry.Register<Constant, Identity>(); }

}  // namespace graphopt::ops
