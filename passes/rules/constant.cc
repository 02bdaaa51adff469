// Rules that replace a node with the constant that it gives.
#include <algorithm>

#include "graphopt/ir/ops/core.h"
#include "graphopt/passes/rule.h"
#include "passes/folding.h"

namespace graphopt {
namespace {

// Removing it does the same without a copy.
bool IsIdentity(const Value& value) { return value.ProducedBy<ops::Identity>() != nullptr; }

Rule FoldConstants() {
  const Pattern node =
      Any().Where([](const Value& value) { return IsFoldable(*value.producer()) && !IsIdentity(value); },
                  "have only constant operands");
  return {"fold-constants", "A node whose operands are all constants is a constant.", node,
          [](const Match& m, Builder& b) -> Rewrite {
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

}  // namespace

Rules ConstantRules() { return {FoldKnownContents(), FoldConstants()}; }

}  // namespace graphopt
