// Rules that take the tensors out of a sequence whose length is known.
#include "graphopt/ir/ops/sequence.h"

#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/passes/rule.h"

namespace graphopt {
namespace {

using ops::ConcatFromSequence, ops::SequenceAt, ops::SequenceConstruct, ops::SequenceLength, ops::SplitToSequence;

// A sequence that is built by appending is copied at each step.
constexpr int64_t kMaxLength = 256;

// A sequence whose tensors are the operands of its node.
Pattern Listed() {
  return Op<SequenceConstruct, ops::SequenceEmpty>().Where(
      [](const Value& value) { return value.producer()->num_operands() <= kMaxLength; }, "be short");
}

// Counted from the front, if it is known and at most `last`.
std::optional<int64_t> PositionIn(const Node& sequence, const Value* position, int64_t last) {
  const std::optional<Sizes> given = KnownInts(position);
  if (!given || given->size() != 1) return std::nullopt;
  const int64_t index = given->front() + (given->front() < 0 ? sequence.num_operands() : 0);
  return index >= 0 && index <= last ? std::optional(index) : std::nullopt;
}

Rule ReadSequence() {
  const Pattern sequence = Listed();
  return {"read-listed-sequence", "What is read from a sequence of given tensors is read from those.",
          Op<SequenceAt, SequenceLength, ConcatFromSequence>(sequence), [=](const Match& m, Builder& b) -> Rewrite {
            const Node& listed = m.node(sequence);
            if (m.root().Is<SequenceLength>()) return b.Int(listed.num_operands());
            if (const auto* concat = m.root().As<ConcatFromSequence>()) {
              if (concat->new_axis) return Refuse("stacking would take a node for each tensor");
              Value* joined = b.Add(ops::Concat{concat->axis}, listed.CopyOperands());
              return b.status().ok() ? joined : Refuse("the tensors cannot be joined");
            }
            const std::optional<int64_t> index = PositionIn(listed, m.root().operand(1), listed.num_operands() - 1);
            if (!index) return Refuse("the position is not known to be in the sequence");
            return listed.operand(static_cast<int>(*index));
          }};
}

Rule EditSequence() {
  const Pattern sequence = Listed();
  return {"edit-listed-sequence", "Inserting into a sequence of given tensors, or erasing from it, gives another.",
          Op<ops::SequenceInsert, ops::SequenceErase>(sequence), [=](const Match& m, Builder& b) -> Rewrite {
            Values tensors = m.node(sequence).CopyOperands();
            const bool inserts = m.root().Is<ops::SequenceInsert>();
            const int64_t last = std::ssize(tensors) - (inserts ? 0 : 1);
            const Value* position = m.root().operand(inserts ? 2 : 1);
            const std::optional<int64_t> index = position ? PositionIn(m.node(sequence), position, last) : last;
            if (!index || last < 0) return Refuse("the position is not known to be in the sequence");
            if (inserts) {
              tensors.insert(tensors.begin() + *index, m.root().operand(1));
            } else {
              tensors.erase(tensors.begin() + *index);
            }
            return tensors.empty() ? b.Add(ops::SequenceEmpty{m.type(sequence).dtype})
                                   : b.Add(SequenceConstruct{}, tensors);
          }};
}

Rule GatherFromSplit() {
  const Pattern x = Any().Ranked(), position = Any().Ranked(), sequence = Op<SplitToSequence>(x);
  return {"gather-from-split", "One tensor of a sequence that unstacks an axis is a Gather.",
          Op<SequenceAt>(sequence, position), [=](const Match& m, Builder& b) -> Rewrite {
            const auto& split = m.attrs<SplitToSequence>(sequence);
            if (split.keepdims || m.node(sequence).operand(1) || m.type(position).rank() != 0)
              return Refuse("the axis stays");
            return b.Add(ops::Gather{split.axis}, m[x], m[position]);
          }};
}

// Of the parts, if there are a few and their number is known.
std::optional<Sizes> LengthsOf(const Node& split) {
  const Dim& whole = split.operand(0)->type().dim(split.As<SplitToSequence>()->axis);
  std::optional<Sizes> given = split.operand(1) ? KnownInts(split.operand(1)) : Sizes{1};
  if (!given || given->empty()) return std::nullopt;
  if (split.operand(1) && split.operand(1)->type().rank() > 0) return given;
  if (!whole.is_static() || whole == 0 || given->front() <= 0 || whole.value() / given->front() > kMaxLength)
    return std::nullopt;
  Sizes lengths(whole.value() / given->front(), given->front());
  if (const int64_t rest = whole.value() % given->front(); rest > 0) lengths.push_back(rest);
  return lengths;
}

Rule ListSplit() {
  const Pattern x = Any().Ranked(), sequence = Op<SplitToSequence>(x);
  return {"list-split", "A sequence of parts that is only read at known positions is a Split.", sequence,
          [=](const Match& m, Builder& b) -> Rewrite {
            const auto& split = m.attrs<SplitToSequence>(sequence);
            if (!split.keepdims && !m.root().operand(1)) return Refuse("the axis is removed");
            const std::optional<Sizes> lengths = LengthsOf(m.root());
            if (!lengths) return Refuse("the number of parts is not known");
            for (const Use& use : m[sequence]->uses()) {
              const Node& user = use.user();
              if (!user.Is<SequenceLength>() && !(user.Is<SequenceAt>() && KnownInts(user.operand(1)))) {
                return Refuse("the sequence itself is needed");
              }
            }
            const Values parts =
                b.AddNode({ops::Split{split.axis}, {m[x], b.Ints(*lengths)}, static_cast<int>(lengths->size())});
            return b.status().ok() ? b.Add(SequenceConstruct{}, parts) : Refuse("the parts do not add up");
          }};
}

}  // namespace

Rules SequenceRules() { return {ReadSequence(), EditSequence(), GatherFromSplit(), ListSplit()}; }

}  // namespace graphopt
