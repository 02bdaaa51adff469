#include "passes/rules/layers/fusable.h"

#include <algorithm>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/shape.h"
#include "passes/rewrite/matcher.h"

namespace graphopt {
namespace {

// The operand of the Softmax.
Pattern FusableScores() {
  const auto heads = [] {
    return Op<ops::Transpose>(Op<ops::Reshape>(Op<ops::Add>(Op<ops::MatMul>(Any(), Const()), Const())));
  };
  const Pattern scaled = Op<ops::Div, ops::Mul>(Op<ops::MatMul>(heads(), heads()), Const());
  const Pattern distilled = Op<ops::Where>(Any(), Any(), Op<ops::MatMul>(Op<ops::Div>(heads(), Const()), heads()));
  return Op<ops::Softmax>(OneOf({Op<ops::Add>(scaled, Op<ops::Mul>(Op<ops::Sub>(), Const())), scaled, distilled}));
}

// Whether such a Softmax follows within so many steps. Of many users the first few tell.
bool LeadsToFusableScores(const Node& node, int steps) {
  constexpr int kMostUsers = 4;
  static const Pattern kScores = FusableScores();
  if (node.Is<ops::Softmax>()) return Matcher(node).Search(kScores, [](const Match&) { return true; });
  if (steps == 0 || node.num_results() != 1 ||
      !node.Is<ops::Add, ops::Cast, ops::Div, ops::Equal, ops::MatMul, ops::Mul, ops::Reshape, ops::Sub, ops::Transpose,
               ops::Unsqueeze, ops::Where>()) {
    return false;
  }
  for (int seen = 0; const Use& use : node.result()->uses()) {
    if (++seen > kMostUsers) break;
    if (LeadsToFusableScores(use.user(), steps - 1)) return true;
  }
  return false;
}

}  // namespace

bool IsInFusableAttention(const Node& node, const Target& target) {
  constexpr int kFromScale = 3, kFromMask = 5, kFromProduct = 7;
  if (!target.is_file || !target.spellings.keeps_fusable_forms) return false;
  if (node.Is<ops::Unsqueeze>())
    return node.operand(0)->ProducedBy<ops::Unsqueeze>() && LeadsToFusableScores(node, kFromMask);
  if (node.Is<ops::MatMul>()) return LeadsToFusableScores(node, kFromProduct);
  const Node* source = node.Is<ops::Div, ops::Mul>() ? node.operand(0)->producer() : nullptr;
  return source && source->Is<ops::MatMul, ops::Transpose>() && LeadsToFusableScores(node, kFromScale);
}

}  // namespace graphopt
