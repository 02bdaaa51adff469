// Recognises the rotary position embedding whose pairs are neighbours, as in GPT-J and Meta's own Llama.
#include <algorithm>

#include "graphopt/ir/ops/attention.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/resolved.h"
#include "passes/rules/layers/rotary.h"
#include "passes/rules/movement/repeats.h"

namespace graphopt {
namespace {

// [..., size] as [..., size / 2], and with a further axis of that size unless it is 0.
Dims PairDims(Dims dims, int64_t last = 0) {
  dims.back() = Dim::FloorDiv(dims.back(), 2);
  if (last > 0) dims.emplace_back(last);
  return dims;
}

bool IsHeadsOfPairs(const Type& type) {
  return type.is_ranked() && type.rank() == 4 && type.dim(3).is_static() && type.dim(3) != 0 &&
         type.dim(3).value() % 2 == 0;
}

// The heads of which `part` has element `index` of each pair, or null.
Value* WholeOfPairs(const Value& part, int index) {
  const Node* node = part.producer();
  if (!node || !node->Is<ops::Slice, ops::Gather, ops::Split, ops::Squeeze, ops::Unsqueeze>() ||
      !part.type().is_ranked())
    return nullptr;
  Value* data = node->operand(0);
  if (node->op().Has(kReshapes)) {
    Value* whole = WholeOfPairs(*data, index);
    const auto has_dims = [&](int64_t last) { return part.type().dims() == PairDims(whole->type().dims(), last); };
    return whole && (has_dims(0) || has_dims(1)) ? whole : nullptr;
  }
  const bool is_paired = data->ProducedBy<ops::Reshape>() && IsHeadsOfPairs(data->producer()->operand(0)->type()) &&
                         data->type().shape == PairDims(data->producer()->operand(0)->type().dims(), 2);
  Value* whole = is_paired ? data->producer()->operand(0) : data;
  if (!IsHeadsOfPairs(whole->type())) return nullptr;
  if (part.type().dims() != PairDims(whole->type().dims(), is_paired && !node->Is<ops::Gather>() ? 1 : 0))
    return nullptr;
  bool takes_index = is_paired && node->Is<ops::Split>() && node->num_results() == 2 && part.index() == index;
  if (const auto* gather = node->As<ops::Gather>())
    takes_index = is_paired && gather->axis == 4 && KnownInts(node->operand(1)) == Sizes{index};
  if (const auto slices = node->Is<ops::Slice>() ? ops::ResolveSlice(*node) : std::nullopt) {
    takes_index =
        slices->back().start == index && slices->back().step == (is_paired ? 1 : 2) &&
        std::all_of(slices->begin(), slices->end() - 1, [](const ops::AxisSlice& one) { return one.step == 1; });
  }
  return takes_index ? whole : nullptr;
}

// One element of each pair of `table`, or null unless the two are known to be equal.
Value* OneOfEachPair(Value* table, Builder& b) {
  if (const Tensor* constant = table->constant()) {
    if (constant->rank() == 0 || constant->size(-1) % 2 != 0) return nullptr;
    for (int64_t i = 0; i < constant->num_elements(); i += 2) {
      if (constant->DoubleAt(i) != constant->DoubleAt(i + 1)) return nullptr;
    }
    return b.Add(ops::Slice{}, table, b.Ints({0}), b.Ints({constant->size(-1)}), b.Ints({-1}), b.Ints({2}));
  }
  const std::optional<Repeats> repeats = FindRepeats(*table);
  return repeats && repeats->count == 2 && repeats->axis == repeats->rank - 1 ? repeats->Entries(b) : nullptr;
}

Rule RecognizeInterleavedRotation() {
  using ops::Mul;
  const Pattern whole = Any(), even = Any(), odd = Any(), cos = Any().Ranked(), sin = Any().Ranked();
  const auto stacked = [](const Pattern& first, const Pattern& second) {
    const auto joins_pairs = [](const Value& value) {
      return value.producer()->num_operands() == 2 && value.ProducedBy<ops::Concat>()->axis == 4;
    };
    const auto is_flat = [](const Value& value) {
      return IsHeadsOfPairs(value.type()) &&
             value.producer()->operand(0)->type().shape == PairDims(value.type().dims(), 2);
    };
    const auto element = [](const Pattern& part) {
      const auto appends_axis = [](const Value& value) {
        return KnownAxes(value.producer()->operand(1), 5) == Sizes{4};
      };
      return OneOf({Op<ops::Unsqueeze>(part).Where(appends_axis, "append an axis"), part});
    };
    const Pattern pairs =
        Op<ops::Concat>(element(first), element(second)).Where(joins_pairs, "join the two of each pair");
    return Op<ops::Reshape>(pairs).Where(is_flat, "put the pairs side by side");
  };
  const Pattern rotated = Op<ops::Add>(Op<Mul>(whole, cos), Op<Mul>(stacked(Op<ops::Neg>(odd), even), sin).UsedOnce());
  const Pattern by_pairs =
      stacked(Op<ops::Sub>(Op<Mul>(even, cos), Op<Mul>(odd, sin)), Op<ops::Add>(Op<Mul>(even, sin), Op<Mul>(odd, cos)));
  return {"recognize-rotary-embedding", "The same for pairs of neighbours is an interleaved RotaryEmbedding.",
          OneOf({rotated, by_pairs}).Ranked(), [=](const Match& m, Builder& b) -> Rewrite {
            Value* x = WholeOfPairs(*m[even], 0);
            if (!x || x != WholeOfPairs(*m[odd], 1) || (m[whole] && m[whole] != x))
              return Refuse("the parts are not the even and the odd elements of x");
            const int64_t half = x->type().dim(3).value() / 2;
            const auto angles_of = [&](Value* table) -> Value* {
              if (m[whole]) return HalfOfTable(table, half, OneOfEachPair, b);
              if (m.type(even).rank() != m.type(odd).rank()) return nullptr;
              if (m.type(even).rank() == 4) return table;
              const bool has_unit = table->type().rank() > 0 && table->type().dim(-1) == 1;
              return has_unit ? b.Add(ops::Squeeze{}, table, b.Ints({-1})) : nullptr;
            };
            Value* cosines = angles_of(m[cos]);
            return BuildRotation({.interleaved = true}, m.root(), x, cosines, angles_of(m[sin]), b);
          }};
}

}  // namespace

Rules InterleavedRotaryRules() { return {RecognizeInterleavedRotation()}; }

}  // namespace graphopt
