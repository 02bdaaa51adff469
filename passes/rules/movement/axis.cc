// Rules about Transpose, Reshape and their kin.
#include <algorithm>

#include "graphopt/ir/ops/shape.h"
#include "graphopt/passes/rule.h"
#include "ir/ops/common/axes.h"
#include "passes/algebra/axis_view.h"
#include "passes/algebra/reshaping.h"
#include "passes/rewrite/savings.h"
#include "passes/rules/layers/fusable.h"

namespace graphopt {
namespace {

using ops::Flatten, ops::Reshape, ops::Squeeze, ops::Transpose, ops::Unsqueeze;

// Chains are shortened from their start on, so they do not get long.
constexpr size_t kMaxChain = 8;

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

// The transposes and reshapes that lead up to `last`, and `last`.
std::vector<const Node*> ChainTo(const Node& last) {
  std::vector<const Node*> chain;
  for (const Node* node = &last; node && chain.size() < kMaxChain; node = node->operand(0)->producer()) {
    if (!node->Is<Transpose>() && !node->op().Has(kReshapes)) break;
    if (!node->operand(0)->type().is_ranked() || !node->result()->type().is_ranked()) break;
    chain.insert(chain.begin(), node);
  }
  return chain;
}

Value* BuildShortest(absl::Span<const Node* const> chain, Builder& b) {
  Value* source = chain.front()->operand(0);
  AxisView view(source->type().dims());
  Dims non_zero;
  for (const Node* node : chain) {
    std::ranges::copy(NonZeroDims(*node), std::back_inserter(non_zero));
    if (const auto* transpose = node->As<Transpose>()) {
      view.Transpose(transpose->perm);
    } else if (!view.Reshape(node->result()->type().dims())) {
      return nullptr;
    }
  }
  return view.Build(b, source, non_zero);
}

Rule ShortenAxisChain() {
  const auto link = [](Pattern operand) {
    return Op<Transpose, Reshape, Flatten, Squeeze, Unsqueeze>(std::move(operand));
  };
  return {"shorten-axis-chain", "A chain of transposes and reshapes is at most a reshape, a transpose and a reshape.",
          link(link(Any())).Ranked(), [](const Match& m, Builder& b) -> Rewrite {
            if (IsInFusableAttention(m.root(), m.target()))
              return Refuse("it is part of an attention that runtimes fuse");
            const std::vector<const Node*> chain = ChainTo(m.root());
            for (size_t first = 0; first + 1 < chain.size(); ++first, b.Discard()) {
              Value* shortest = BuildShortest(absl::MakeSpan(chain).subspan(first), b);
              if (!shortest) continue;
              const Savings savings = SavingsOf(b, {{m.root().result(), shortest}});
              // One node that reads past a shared one saves nothing yet, but the shared one goes with its last reader.
              const bool is_direct =
                  shortest->producer() && shortest->producer()->operand(0) == chain[first]->operand(0);
              if (savings.nodes < 0 || savings.transposes < 0) continue;
              if (savings.nodes > 0 || savings.transposes > 0 || is_direct) return shortest;
            }
            return Refuse("no shorter chain is known to do the same");
          }};
}

}  // namespace

Rules AxisRules() { return {RemoveNoOpTranspose(), MergeTransposes(), ShortenAxisChain()}; }

}  // namespace graphopt
