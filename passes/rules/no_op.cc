// Rules that remove a node which gives its operand back.
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/passes/rule.h"

namespace graphopt {
namespace {

Rule RemoveIdentity() {
  const Pattern x = Any();
  return {"remove-identity", "Identity does nothing.", Op<ops::Identity>(x),
          [=](const Match& m, Builder&) -> Rewrite { return m[x]; }};
}

Rule RemoveNoOpCast() {
  const Pattern x = Any(), cast = Op<ops::Cast, ops::CastLike>(x);
  return {"remove-no-op-cast", "A cast to the type that a tensor has does nothing.", cast,
          [=](const Match& m, Builder&) -> Rewrite {
            if (!m.type(x).is_tensor() || m.type(x).dtype != m.type(cast).dtype) return Refuse("the type changes");
            return m[x];
          }};
}

Rule RemoveNoOpReshape() {
  const Pattern x = Any().Ranked(), reshape = Op<ops::Reshape, ops::Flatten, ops::Squeeze, ops::Expand>(x).Ranked();
  return {"remove-no-op-reshape", "Reshaping or expanding a tensor to its own shape does nothing.", reshape,
          [=](const Match& m, Builder&) -> Rewrite {
            if (m.type(x).dims() != m.type(reshape).dims()) return Refuse("the shape is not known to stay the same");
            return m[x];
          }};
}

}  // namespace

Rules NoOpRules() { return {RemoveIdentity(), RemoveNoOpCast(), RemoveNoOpReshape()}; }

}  // namespace graphopt
