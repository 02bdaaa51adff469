// Rules about chains of casts and of bounds, and about Dropout.
#include <cmath>

#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/passes/rule.h"
#include "ir/types/float_limits.h"

namespace graphopt {
namespace {

using ops::Cast;
using ops::Clip;

struct NumberRange {
  // Significant binary digits.
  int digits;
  // Every magnitude is at most 2 to this power.
  int exponent;
};

// Nothing for strings, complex numbers and types under 16 bits that are no plain integers.
std::optional<NumberRange> RangeOf(DType dtype) {
  if (dtype == DType::kBool) return NumberRange{1, 1};
  if (dtype == DType::kFloat16) return NumberRange{11, 16};
  if (dtype == DType::kBfloat16) return NumberRange{8, 128};
  if (dtype == DType::kFloat32) return NumberRange{24, 128};
  if (dtype == DType::kFloat64) return NumberRange{53, 1024};
  if (!IsInteger(dtype) || BitWidth(dtype) < 8) return std::nullopt;
  const int digits = BitWidth(dtype) - (IsUnsigned(dtype) ? 0 : 1);
  return NumberRange{digits, digits};
}

bool IsLossless(DType from, DType to) {
  const std::optional<NumberRange> source = RangeOf(from), target = RangeOf(to);
  if (!source || !target || (IsFloat(from) && !IsFloat(to))) return false;
  if (IsInteger(from) && !IsUnsigned(from) && IsUnsigned(to)) return false;
  return source->digits <= target->digits && source->exponent <= target->exponent;
}

Rule MergeCasts() {
  const Pattern x = Any(), inner = Op<Cast>(x), outer = Op<Cast>(inner);
  return {"merge-casts", "A cast that loses nothing need not come before another.", outer,
          [=](const Match& m, Builder& b) -> Rewrite {
            const DType from = m.type(x).dtype, through = m.attrs<Cast>(inner).to, to = m.attrs<Cast>(outer).to;
            if (!IsLossless(from, through)) return Refuse(Name(through), " does not hold every ", Name(from));
            if (!RangeOf(to)) return Refuse("a cast to ", Name(to), " depends on the type that it starts from");
            return from == to ? m[x] : b.Add(m.root().op(), m[x]);
          }};
}

// Null for the end of an integer type's range.
struct Bounds {
  Value* lower = nullptr;
  Value* upper = nullptr;
};

// Relu, Clip with constant bounds, and Max or Min with a number. The last two only for float32, the one type that
// every runtime can clip in every opset.
Pattern Bounded(const Pattern& x) {
  // Clip ignores a bound that is NaN, and the others do not.
  const auto number = [] {
    return Const().Where(
        [](const Value& value) {
          return value.constant()->num_elements() == 1 && !std::isnan(value.constant()->DoubleAt(0));
        },
        "be a number");
  };
  const Pattern bound = number().Where(
      [](const Value& value) { return value.type().rank() == 0 && value.type().dtype == DType::kFloat32; },
      "be a float32 scalar");
  return OneOf(
      {Op<ops::Relu>(x), Op<Clip>(x, number().OrAbsent(), number().OrAbsent()), Op<ops::Max, ops::Min>(x, bound)});
}

// Where a Clip has no bound it still makes infinities finite, and the others do not.
Bounds BoundsOf(const Node& node, const Value* x, Builder& b) {
  Bounds bounds;
  if (node.Is<ops::Relu>()) {
    bounds.lower = b.ScalarLike(x, 0);
  } else if (node.Is<Clip>()) {
    bounds = {node.operand(1), node.operand(2)};
  } else {
    (node.Is<ops::Max>() ? bounds.lower : bounds.upper) = node.operand(node.operand(0) == x ? 1 : 0);
  }
  if (!IsFloat(x->type().dtype)) return bounds;
  const double end = node.Is<Clip>() ? LargestFinite(x->type().dtype) : HUGE_VAL;
  return {bounds.lower ? bounds.lower : b.ScalarLike(x, -end), bounds.upper ? bounds.upper : b.ScalarLike(x, end)};
}

Rule MergeClips() {
  const Pattern x = Any().Ranked(), inner = Bounded(x).UsedOnce();
  return {"merge-clips", "Relu, Clip, Max and Min with constant bounds, one after another, are one Clip.",
          Bounded(inner), [=](const Match& m, Builder& b) -> Rewrite {
            const Bounds first = BoundsOf(m.node(inner), m[x], b), second = BoundsOf(m.root(), m[inner], b);
            // The second function takes the ends of the first one's range to the ends of the whole range.
            const auto bound = [&](Value* end) { return b.Add(Clip{}, end, second.lower, second.upper); };
            return b.Add(Clip{}, m[x], first.lower ? bound(first.lower) : second.lower,
                         first.upper ? bound(first.upper) : second.upper);
          }};
}

Rule RemoveBoundlessClip() {
  const Pattern x = Any(), lower = Number(-HUGE_VAL), upper = Number(HUGE_VAL);
  return {"remove-boundless-clip", "A Clip of integers without bounds, or of floats to the infinities, does nothing.",
          Op<Clip>(x, lower.OrAbsent(), upper.OrAbsent()), [=](const Match& m, Builder&) -> Rewrite {
            if (!IsInteger(m.type(x).dtype) && !(m[lower] && m[upper])) return Refuse("it makes an infinity finite");
            return m[x];
          }};
}

Rule RemoveDropout() {
  const Pattern x = Any();
  return {"remove-dropout", "Dropout does nothing outside training, or at a ratio of 0.",
          OneOf({Op<ops::Dropout>(x, Any().OrAbsent(), Number(0).OrAbsent()), Op<ops::Dropout>(x, Number(0))}),
          [=](const Match& m, Builder&) -> Rewrite {
            if (m.root().num_results() > 1 && m.root().result(1)->num_uses() > 0) return Refuse("its mask is used");
            return m[x];
          }};
}

}  // namespace

Rules ElementRules() { return {MergeCasts(), MergeClips(), RemoveBoundlessClip(), RemoveDropout()}; }

}  // namespace graphopt
