#include "passes/algebra/signs.h"

#include <algorithm>
#include <cmath>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/convolution.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/reduction.h"
#include "ir/support/hash_map.h"

namespace graphopt {
namespace {

constexpr int kMaxDepth = 6;
// Beyond so many values, the sign is taken to matter.
constexpr size_t kMaxFollowed = 512;

bool AllElements(const Value& value, bool (*holds)(double)) {
  return value.constant() && std::ranges::all_of(value.constant()->ToDoubles(), holds);
}

bool HasNoMinus(const Value& value, int depth) {
  const Node* node = value.producer();
  if (value.constant()) return AllElements(value, [](double element) { return !std::signbit(element); });
  if (!node || depth == 0) return false;
  if (node->Is<ops::Abs, ops::Exp, ops::Sigmoid, ops::ReduceSumSquare>()) return true;
  if (node->Is<ops::Pow>()) return AllElements(*node->operand(1), [](double exponent) { return exponent == 2; });
  if (node->Is<ops::Mul>() && node->operand(0) == node->operand(1)) return true;
  const auto holds = [&](const Value* operand) { return HasNoMinus(*operand, depth - 1); };
  if (node->Is<ops::Add, ops::Mul>()) return std::ranges::all_of(node->operands(), holds);
  return (node->Is<ops::ReduceMean, ops::ReduceSum>() || node->op().Has(kReshapes)) && holds(node->operand(0));
}

bool ShowsSignOfZero(const Use& use) {
  const Node& node = use.user();
  if (node.is_return()) return node.graph().is_body();
  if (node.Is<ops::Div>()) return use.index() == 1;
  if (node.Is<ops::Pow>()) return !AllElements(*node.operand(1), [](double exponent) { return exponent >= 0; });
  if (node.Is<ops::Cast, ops::CastLike>()) return node.result()->type().dtype == DType::kString;
  return node.Is<ops::Reciprocal, ops::Opaque>() || node.num_bodies() > 0 || node.op().name() == "BitCast";
}

// The sign of a sum that is 0 depends on the order of its terms, which is open.
bool ForgetsSignOfZero(const Node& node) {
  return node.Is<ops::Abs, ops::Exp, ops::Sigmoid, ops::Softmax, ops::MatMul, ops::Gemm, ops::Conv, ops::ConvTranspose,
                 ops::ReduceMean, ops::ReduceSum, ops::LayerNormalization>();
}

}  // namespace

bool HasNoMinus(const Value& value) { return HasNoMinus(value, kMaxDepth); }

bool MayShowSignOfZero(const Value& value) {
  HashSet<const Value*> seen;
  for (std::vector<const Value*> pending = {&value}; !pending.empty();) {
    const Value* next = pending.back();
    pending.pop_back();
    if (!IsFloat(next->type().dtype) && next->type().dtype != DType::kUndefined) continue;
    if (!seen.insert(next).second) continue;
    for (const Use& use : next->uses()) {
      if (ShowsSignOfZero(use) || seen.size() > kMaxFollowed) return true;
      if (!ForgetsSignOfZero(use.user())) std::ranges::copy(use.user().results(), std::back_inserter(pending));
    }
  }
  return false;
}

}  // namespace graphopt
