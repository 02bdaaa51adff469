// Rules about Transpose, Reshape and their kin.
#include <algorithm>

#include "graphopt/ir/ops/shape.h"
#include "graphopt/passes/rule.h"
#include "ir/ops/axes.h"

namespace graphopt {
namespace {

using ops::Transpose;

Rule RemoveNoOpTranspose() {
  const Pattern x = Any().Ranked(), transpose = Op<Transpose>(x).Ranked();
  return {"remove-no-op-transpose", "A transpose that keeps the order of the axes does nothing.", transpose,
          [=](const Match& m, Builder&) -> Rewrite {
            if (!std::ranges::is_sorted(m.attrs<Transpose>(transpose).perm)) return Refuse("it reorders the axes");
            return m[x];
          }};
}

Rule MergeTransposes() {
  const Pattern x = Any().Ranked(), inner = Op<Transpose>(x), outer = Op<Transpose>(inner).Ranked();
  return {"merge-transposes", "Two transposes in a row are one.", outer, [=](const Match& m, Builder& b) -> Rewrite {
            return b.Add(Transpose{Permute(m.attrs<Transpose>(inner).perm, m.attrs<Transpose>(outer).perm)}, m[x]);
          }};
}

}  // namespace

Rules AxisRules() { return {RemoveNoOpTranspose(), MergeTransposes()}; }

}  // namespace graphopt
