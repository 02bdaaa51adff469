#include "passes/rules/layers/attention_masks.h"

#include <algorithm>
#include <cmath>

#include "graphopt/ir/ops/attention.h"
#include "graphopt/ir/ops/elementwise.h"

namespace graphopt {
namespace {

// How many nodes of a mask are looked through for its constants.
constexpr int kMaxDepth = 4;

Tensor NextToLowest(DType dtype) {
  constexpr double kSecondFloat16 = -65472;
  const auto lowest = static_cast<float>(ops::Attention::HidingLimit(dtype));
  return Tensor::Scalar(dtype, dtype == DType::kFloat16 ? kSecondFloat16 : std::nextafter(lowest, 0.0F));
}

// The same as WithoutLowest, with no more nodes than before. Null unless each element is a copy of one of a constant.
Value* WithOtherConstants(Value* addend, Builder& b, int depth) {
  if (const Tensor* constant = addend->constant()) {
    const double lowest = ops::Attention::HidingLimit(constant->dtype());
    if (const std::optional<double> uniform = constant->UniformValue()) {
      return *uniform == lowest ? b.Constant(Tensor::Splat(NextToLowest(constant->dtype()), constant->sizes()))
                                : addend;
    }
    return std::ranges::count(constant->ToDoubles(), lowest) == 0 ? addend : nullptr;
  }
  const Node* node = addend->producer();
  if (depth == 0 || !node || node->num_results() != 1) return nullptr;
  if (!node->Is<ops::Where>() && !node->op().Has(kReshapes | kMovesFirstOperand)) return nullptr;
  Values operands = node->CopyOperands();
  for (const int64_t i : node->Is<ops::Where>() ? Sizes{1, 2} : Sizes{0}) {
    operands[i] = WithOtherConstants(operands[i], b, depth - 1);
    if (!operands[i]) return nullptr;
  }
  return std::ranges::equal(operands, node->operands()) ? addend : b.Copy(*node, operands).front();
}

}  // namespace

// A copy is not folded here, so two masks whose sum is infinite or too large to store stay apart.
void AttentionMasks::Extend(const Node& step, const Value* scores, Builder& b) {
  if (step.Is<ops::Add>()) {
    Value* more = step.operand(step.operand(0) == scores ? 1 : 0);
    addend = addend ? b.Copy(step, {addend, more}).front() : more;
    if (fill) fill = b.Copy(step, {fill, more}).front();
    return;
  }
  const bool keeps = step.operand(1) == scores;
  Value* kept = keeps ? step.operand(0) : b.Add(ops::Not{}, step.operand(0));
  Value* other = step.operand(keeps ? 2 : 1);
  fill = fill ? b.Copy(step, {kept, fill, other}).front() : other;
  visible = visible ? b.Add(ops::And{}, visible, kept) : kept;
}

Value* WithoutLowest(Value* addend, Builder& b) {
  const DType dtype = addend->type().dtype;
  const double lowest = ops::Attention::HidingLimit(dtype);
  if (std::isinf(lowest)) return addend;
  if (Value* raised = WithOtherConstants(addend, b, kMaxDepth)) return raised;
  return b.Add(ops::Where{}, b.Add(ops::Equal{}, addend, b.ScalarLike(addend, lowest)), b.Constant(NextToLowest(dtype)),
               addend);
}

}  // namespace graphopt
