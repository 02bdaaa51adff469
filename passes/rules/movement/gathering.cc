// Rules that make one Gather of several moves. They are for files, since our backends fuse the moves.
#include <algorithm>

#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/passes/rule.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/expr.h"
#include "passes/rules/movement/repeats.h"
#include "passes/rules/movement/shuffles.h"

namespace graphopt {
namespace {

Rule GatherRepeats() {
  constexpr int64_t kMostIndices = 256, kLeastRow = 16;
  const auto repeats = [](const Value& value) { return FindRepeats(value).has_value(); };
  const Pattern merged = Op<ops::Reshape>().Where(repeats, "repeat each entry of an axis in its place");
  return {"gather-repeats", "Repeating each entry of an axis, as for grouped heads, is a Gather.", merged,
          [=](const Match& m, Builder& b) -> Rewrite {
            const Repeats found = *FindRepeats(*m[merged]);
            const Dims& dims = m.type(merged).dims();
            if (!dims[found.axis].is_static() || dims[found.axis].value() > kMostIndices)
              return Refuse("the axis may be long");
            if (found.axis + 1 == found.rank || dims.back().AtLeast(kLeastRow) != Answer::kYes)
              return Refuse("the rows may be short");
            if (m.root().operand(0)->num_uses() > 1) return Refuse("the repeats have another use");
            return b.Add(ops::Gather{found.axis}, found.Entries(b), b.Ints(found.Indices()));
          }};
}

Rule GatherShuffle() {
  constexpr int64_t kMostChannels = 2048;
  const Pattern x = Any().Ranked(), apart = Op<ops::Reshape>(x).Ranked().UsedOnce();
  const Pattern swapped = Op<ops::Transpose>(apart).UsedOnce(), merged = Op<ops::Reshape>(swapped).Ranked();
  return {"gather-shuffle", "A shuffle of an image's channels is a Gather.", merged,
          [=](const Match& m, Builder& b) -> Rewrite {
            const Dims &dims = m.type(x).dims(), &groups = m.type(apart).dims();
            const Sizes& order = m.attrs<ops::Transpose>(swapped).perm;
            if (dims.size() != 4 || m.type(merged).dims() != dims || order != Sizes{0, 2, 1, 3, 4} ||
                !ToSizes({groups[1], groups[2]}) ||
                Dims{groups[0], groups[1] * groups[2], groups[3], groups[4]} != dims) {
              return Refuse("it does not swap the two factors of an image's channels");
            }
            if (dims[1].value() > kMostChannels || dims[1] == 0) return Refuse("there are many channels");
            // Runtimes know a shuffle of codes by these nodes.
            if (m[x]->producer() && m[x]->producer()->op().Has(kQuantizes)) return Refuse("the image is dequantized");
            return b.Add(ops::Gather{1}, m[x], b.Ints(ShuffledChannels(groups[1].value(), groups[2].value())));
          }};
}

// Whether `node` only rearranges the rows of a tensor of static shape, and keeps each whole.
bool MovesRows(const Node& node) {
  if (!node.Is<ops::Gather, ops::Transpose>() && !node.op().Has(kReshapes)) return false;
  const Type &from = node.operand(0)->type(), &to = node.result()->type();
  if (!from.is_static() || !to.is_static() || from.rank() == 0 || to.rank() == 0 || from.dim(-1) != to.dim(-1))
    return false;
  if (const auto* gather = node.As<ops::Gather>()) return node.operand(1)->constant() && gather->axis < from.rank() - 1;
  return !node.Is<ops::Transpose>() || node.As<ops::Transpose>()->perm.back() == from.rank() - 1;
}

// The same moves on the numbers of the rows say where each comes from.
Rule GatherRowsOnce() {
  constexpr int64_t kMostRows = 16384, kLeastRow = 16;
  constexpr size_t kMostMoves = 8;
  return {
      "gather-rows-once", "Rolling an image and cutting it into windows is one Gather of its pixels.",
      Op<ops::Gather, ops::Transpose>(), [](const Match& m, Builder& b) -> Rewrite {
        std::vector<const Node*> moves;
        for (const Node* node = &m.root(); node && MovesRows(*node) && moves.size() < kMostMoves;
             node = node->operand(0)->producer()) {
          moves.insert(moves.begin(), node);
          if (node->operand(0)->num_uses() > 1) break;
        }
        const auto gathers = [](const Node* node) { return node->Is<ops::Gather>(); };
        if (moves.size() < 4 || std::ranges::count_if(moves, gathers) < 2)
          return Refuse("there are few moves of whole rows");
        const auto numbers_in = [](const Value* value) {
          return WithAxis(value->type().sizes(), value->type().rank() - 1, 1);
        };
        const Expr x(b, moves.front()->operand(0));
        const int64_t rows = *CountElements(numbers_in(x.value())), size = x.dims().back().value();
        if (rows == 0 || std::max(rows, *CountElements(numbers_in(m.root().result()))) > kMostRows || size < kLeastRow)
          return Refuse("the rows are many or short");
        Expr sources(b, b.Constant(Tensor::FromInts(DType::kInt32, numbers_in(x.value()), AllAxes(rows))));
        for (const Node* move : moves) {
          Values operands = move->CopyOperands();
          operands[0] = sources.value();
          sources = move->op().Has(kReshapes)
                        ? sources.Apply(ops::Reshape{.allowzero = true}, numbers_in(move->result()))
                        : Expr(b, b.Add(move->op(), operands));
        }
        return x.Apply(ops::Reshape{}, Sizes{rows, size})
            .Apply(ops::Gather{}, sources.Apply(ops::Squeeze{}, Sizes{-1}))
            .value();
      }};
}

}  // namespace

Rules GatheringRules() { return {GatherRepeats(), GatherShuffle(), GatherRowsOnce()}; }

}  // namespace graphopt
