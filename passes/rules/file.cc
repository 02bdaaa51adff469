// Rules that only make a file smaller, or faster in other runtimes. Our backends do better without them.
#include <algorithm>

#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/quantization.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/passes/rule.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/contrib/contrib.h"
#include "passes/rules/arithmetic.h"
#include "passes/rules/layers/affine.h"
#include "passes/rules/layers/heads.h"

namespace graphopt {
namespace {

// The reshapes and transposes that follow then undo those that this adds to each part.
Rule SplitHeadsLast() {
  const Pattern x = Any().Ranked();
  return {"split-heads-last", "Queries, keys and values become heads together, before they are split.",
          Op<ops::Split>(x), [=](const Match& m, Builder& b) -> Rewrite {
            const std::optional<int64_t> size = SizeOfTransposedHeads(*m.root().result());
            const auto is_alike = [&](const Value* part) { return SizeOfTransposedHeads(*part) == size; };
            if (!size || m.root().As<ops::Split>()->axis != 2 || m.root().num_results() < 2 ||
                !m.type(x).dim(2).is_static() || !std::ranges::all_of(m.root().results(), is_alike)) {
              return Refuse("its parts do not all become heads of one size");
            }
            Sizes counts;
            for (const Value* part : m.root().results()) counts.push_back(part->type().dim(2).value() / *size);
            const ops::Transpose swap{{0, 2, 1, 3}};
            const Expr heads =
                Expr(b, m[x]).Apply(ops::Reshape{}, Sizes{0, 0, m.type(x).dim(2).value() / *size, *size}).Apply(swap);
            Values parts = b.AddNode({ops::Split{1}, {heads.value(), b.Ints(counts)}, m.root().num_results()});
            for (Value*& part : parts)
              part =
                  Expr(b, part).Apply(swap).Apply(ops::Reshape{}, Sizes{0, 0, counts[part->index()] * *size}).value();
            return parts;
          }};
}

bool IsOneNumber(const Value* value) { return value && value->constant() && value->constant()->num_elements() == 1; }

// Whether `other` does to its first operand what `node` does to its own.
bool MapsAlike(const Node& node, const Node& other) {
  const auto is_same = [](const Value* a, const Value* b) {
    return IsOneNumber(b) && *a->constant() == *b->constant();
  };
  return &node != &other && !other.is_return() && other.is_used() && node.op() == other.op() &&
         std::ranges::equal(node.operands().subspan(1), other.operands().subspan(1), is_same);
}

Rule MapBeforeSlicing() {
  constexpr int kMostLookedAt = 64;
  const auto maps_slice = [](const Value& value) {
    const Node& node = *value.producer();
    return node.op().Has(kElementwise) && !node.op().Has(kQuantizes | kNondeterministic) && node.num_results() == 1 &&
           node.operand(0)->ProducedBy<ops::Slice>() && node.operand(0)->num_uses() == 1 &&
           std::ranges::all_of(node.operands().subspan(1), IsOneNumber) && value.type().is_ranked() &&
           value.type().shape == node.operand(0)->type().shape;
  };
  return {"map-before-slicing", "What is done to a whole tensor need not be done again to a Slice of it, as to a mask.",
          Any().Where(maps_slice, "map each element of a Slice that nothing else reads"),
          [](const Match& m, Builder& b) -> Rewrite {
            const Node &node = m.root(), &slice = *node.operand(0)->producer();
            const auto is_mapped = [&](const Value& value) {
              for (int seen = 0; const Use& use : value.uses()) {
                if (use.index() == 0 && MapsAlike(node, use.user())) return true;
                if (++seen == kMostLookedAt) break;
              }
              return false;
            };
            if (!is_mapped(*slice.operand(0))) return Refuse("nothing does the same to the whole");
            Values operands = node.CopyOperands(), bounds = slice.CopyOperands();
            operands[0] = bounds[0];
            bounds[0] = b.Add(node.op(), operands);
            return b.Add(slice.op(), bounds);
          }};
}

Rule DequantizeStatistics() {
  const auto is_dequantized = [](const Value* value) {
    return value && value->ProducedBy<ops::DequantizeLinear>() &&
           std::ranges::all_of(value->producer()->operands(), [](const Value* one) { return !one || one->constant(); });
  };
  return {"dequantize-statistics", "The parameters of a BatchNormalization need no codes, since it computes in floats.",
          Op<ops::BatchNormalization>(), [=](const Match& m, Builder& b) -> Rewrite {
            if (!m.target().spellings.keeps_fusable_forms) return Refuse("the target may compute it on codes");
            Values operands = m.root().CopyOperands();
            for (Value*& operand : absl::MakeSpan(operands).subspan(1)) {
              if (!is_dequantized(operand)) continue;
              std::vector<Datum> parts;
              for (const Value* part : operand->producer()->operands())
                parts.push_back(part ? Datum(*part->constant()) : Datum());
              const absl::StatusOr<std::vector<Datum>> floats = Evaluate(*operand->producer(), parts);
              if (floats.ok()) operand = b.Constant(std::get<Tensor>(floats->front()));
            }
            if (std::ranges::equal(operands, m.root().operands()))
              return Refuse("no parameter is a dequantized constant");
            return b.Add(m.root().op(), operands);
          }};
}

// ONNX Runtime keeps the codes around it channels last, and would transpose them there and back.
Rule SpellOutQuantizedBatchNorm() {
  const Pattern x = Op<ops::DequantizeLinear>().Ranked();
  return {"spell-out-batch-norm", "For ONNX Runtime, a BatchNormalization between codes is a product and a sum.",
          BatchNormalized(x), [=](const Match& m, Builder& b) -> Rewrite {
            if (!m.target().spellings.has_onnx_runtime_ops) return Refuse("the target is not ONNX Runtime alone");
            const absl::StatusOr<Affine> map = ReadAffine(m.root(), m[x], b);
            if (!map.ok() || m.type(x).dtype != DType::kFloat32) return Refuse("it is no finite map of float32");
            const auto along = [&](Value* vector) { return Expr(b, vector).Along(1, m.type(x).rank()); };
            return (Expr(b, m[x]) * along(map->scale) + along(map->shift)).value();
          }};
}

// The file needs that runtime's ops there anyway.
Rule RecognizeQuickGelu() {
  const auto follows_own_op = [](const Value& value) {
    return value.producer() && value.producer()->op().domain() == ops::kMicrosoftDomain &&
           ops::FindContribOp(*value.producer());
  };
  const Pattern x = NarrowFloats().Where(follows_own_op, "come from one of ONNX Runtime's own ops");
  return {"recognize-quick-gelu", "After an op of ONNX Runtime's own, x * sigmoid(x) is its QuickGelu.",
          Op<ops::Mul>(x, Op<ops::Sigmoid>(x).UsedOnce()), [=](const Match& m, Builder& b) -> Rewrite {
            if (m.type(x).dtype != DType::kFloat32) return Refuse("its CPU kernel takes only float32");
            return b.Add(ops::MicrosoftOp("QuickGelu", {{"alpha", 1.0F}}), m[x]);
          }};
}

}  // namespace

Rules FileRules() {
  return {SplitHeadsLast(), MapBeforeSlicing(), DequantizeStatistics(), SpellOutQuantizedBatchNorm(),
          RecognizeQuickGelu()};
}

}  // namespace graphopt
