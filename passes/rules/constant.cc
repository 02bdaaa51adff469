// Rules that do at compile time what does not depend on the inputs.
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/passes/rule.h"
#include "passes/rewrite/folding.h"

namespace graphopt {
namespace {

// An Identity is not folded, since removing it gives the same constant without a copy.
bool IsIdentity(const Value& value) { return value.ProducedBy<ops::Identity>() != nullptr; }

// Of the constants, as far as the types of a foldable node tell.
int64_t GrowthOf(const Node& node) {
  int64_t bytes = 0;
  for (const Value* result : node.results()) {
    if (result->num_uses() > 0 && result->type().is_static()) bytes += BytesOf(result->type());
  }
  for (const Value* operand : node.operands()) {
    if (operand && GoesAwayWith(*operand, 1)) bytes -= BytesOf(operand->type());
  }
  return bytes;
}

// A node that makes the constants larger is left to the pass fold-subgraphs, which sees what becomes of its result.
Rule FoldConstants() {
  const Pattern node =
      Any().Where([](const Value& value) { return IsFoldable(*value.producer()) && !IsIdentity(value); },
                  "have only constant operands");
  return {"fold-constants", "A node whose operands are all constants is a constant.", node,
          [](const Match& m, Builder& b) -> Rewrite {
            if (const int64_t growth = GrowthOf(m.root()); growth > kFreeGrowth) {
              return Refuse("the constants would grow by ", growth, " bytes");
            }
            const absl::StatusOr<std::vector<Tensor>> tensors = Fold(m.root());
            if (!tensors.ok()) return Refuse(tensors.status().message());
            Values results;
            for (const Tensor& tensor : *tensors) results.push_back(b.Constant(tensor));
            return results;
          }};
}

Rule FoldKnownContents() {
  const auto is_known = [](const Value& value) {
    return value.producer()->num_results() == 1 && value.type().contents && ToSizes(*value.type().contents) &&
           !IsIdentity(value);
  };
  const Pattern x = Any().Where(is_known, "have contents that inference knows");
  return {"fold-known-contents", "A small integer tensor whose elements follow from the shapes is a constant.", x,
          [=](const Match& m, Builder& b) -> Rewrite {
            const Type& type = m.type(x);
            return b.Constant(Tensor::FromInts(type.dtype, type.sizes(), *ToSizes(*type.contents)));
          }};
}

Rule FixCastType() {
  const Pattern x = Any(), like = Any().Where([](const Value& value) { return value.type().is_tensor(); },
                                              "have a known element type");
  const Pattern cast = Op<ops::CastLike>(x, like);
  return {"fix-cast-type", "CastLike is a Cast once the type is known.", cast,
          [=](const Match& m, Builder& b) -> Rewrite {
            return b.Add(m.attrs<ops::CastLike>(cast).To(m.type(like).dtype), m[x]);
          }};
}

}  // namespace

Rules ConstantRules() { return {FoldKnownContents(), FoldConstants(), FixCastType()}; }

}  // namespace graphopt
