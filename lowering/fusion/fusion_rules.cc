// The rules that make fused convolutions and products.
#include <algorithm>

#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/lowering/layouts.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/resolved.h"
#include "ir/ops/images/sliding_window.h"
#include "lowering/fusion/fused_ops.h"
#include "lowering/scalar/formulas.h"
#include "passes/algebra/reshaping.h"

namespace graphopt {
namespace {

Pattern Supported(const Pattern& pattern, const NodePredicate& is_supported) {
  return pattern.Where([=](const Value& value) { return is_supported(*value.producer()); }, "have a kernel");
}

Value* AsVector(Value* x, Builder& b) { return x->type().rank() == 1 ? x : b.Add(ops::Reshape{}, x, b.Ints({-1})); }

// Whether `addend` has one element for each place along `axis` of `sum`, and so is a bias.
bool RunsAlong(const Value* addend, const Value* sum, int64_t axis) {
  const int64_t back = sum->type().rank() - axis;
  return addend->type().rank() >= back && addend->type().rank() <= sum->type().rank() &&
         addend->type().dim(-back) == sum->type().dim(axis) && sum->type().dim(axis) == Product(addend->type().dims());
}

Rule SelectConv(const NodePredicate& is_supported) {
  const Pattern x = Any(), conv = Supported(Op<ops::Conv>(x), is_supported);
  return {"select-conv", "A convolution gets its pads spelled out, and room for what follows it.", conv,
          [=](const Match& m, Builder& b) -> Rewrite {
            FusedConv fused{m.attrs<ops::Conv>(conv)};
            const Sizes image = TypicalSizes(m[x]);
            if (!ToSizes(ops::Spatial(m.type(x).dims())) && fused.conv.window.pads_to_same()) {
              fused.auto_pad = fused.conv.window.auto_pad;
            }
            fused.conv.window.pads = fused.conv.window.ResolvePads({image.begin() + 2, image.end()});
            fused.conv.window.auto_pad = ops::AutoPad::kNotSet;
            // A negative pad crops.
            Sizes starts(image.size());
            for (size_t axis = 2; axis < image.size(); ++axis) {
              starts[axis] = std::max<int64_t>(-fused.conv.window.pads[axis - 2], 0);
              fused.conv.window.pads[axis - 2] += starts[axis];
            }
            Value* read = std::ranges::max(starts) == 0
                              ? m[x]
                              : b.Add(ops::Slice{}, m[x], b.Ints(starts), b.Ints(Sizes(image.size(), INT64_MAX)));
            return b.Add(fused, read, m.root().operand(kWeights), m.root().operand(kBias));
          }};
}

Rule SelectMatMul(const NodePredicate& is_supported) {
  const Pattern x = Any(), y = Any(), product = Supported(Op<ops::MatMul>(x, y), is_supported);
  return {"select-matmul", "A matrix product gets two matrices, and room for what follows it.", product,
          [=](const Match& m, Builder& b) -> Rewrite {
            const bool is_row = m.type(x).rank() == 1, is_column = m.type(y).rank() == 1;
            Value* left = is_row ? b.Add(ops::Unsqueeze{}, m[x], b.Ints({0})) : m[x];
            Value* right = is_column ? b.Add(ops::Unsqueeze{}, m[y], b.Ints({1})) : m[y];
            Value* fused = b.Add(FusedMatMul{}, left, right);
            Sizes added;
            if (is_row) added.push_back(-2);
            if (is_column) added.push_back(-1);
            return added.empty() ? fused : b.Add(ops::Squeeze{}, fused, b.Ints(added));
          }};
}

Rule SelectGemm(const NodePredicate& is_supported) {
  const Pattern x = Any(), y = Any(), addend = Any().OrAbsent(),
                gemm = Supported(Op<ops::Gemm>(x, y, addend), is_supported);
  return {"select-gemm", "Gemm is a matrix product with a bias.", gemm, [=](const Match& m, Builder& b) -> Rewrite {
            const ops::Gemm& op = m.attrs<ops::Gemm>(gemm);
            const auto scaled = [&](Value* value, float factor) {
              return factor == 1 ? value : b.Add(ops::Mul{}, value, b.ScalarLike(value, factor));
            };
            Value* left = op.trans_a ? b.Add(ops::Transpose{}, m[x]) : m[x];
            Value* rest = m[addend] && op.beta != 0 ? scaled(m[addend], op.beta) : nullptr;
            if (rest && op.alpha == 1 && RunsAlong(rest, m[gemm], 1)) {
              return b.Add(FusedMatMul{op.trans_b}, left, m[y], AsVector(rest, b));
            }
            Value* product = scaled(b.Add(FusedMatMul{op.trans_b}, left, m[y]), op.alpha);
            Value* sum = rest ? b.Add(ops::Add{}, product, rest) : product;
            if (sum->type().shape == product->type().shape) return sum;
            // Add would also broadcast the product, which Gemm does not. Then this fails, as Gemm would.
            return b.Add(ops::Reshape{.allowzero = true}, sum, b.Add(ops::Shape{}, product));
          }};
}

Rule SelectBlockMatMul(const NodePredicate& is_supported) {
  return {"select-matmul", "A product by packed weights gets room for what follows it.",
          Supported(Op<ops::BlockMatMul>(), is_supported), [](const Match& m, Builder& b) -> Rewrite {
            Values operands = m.root().CopyOperands();
            operands.insert(operands.begin() + kBias, {nullptr, nullptr});
            return b.Add(FusedBlockMatMul{*m.root().As<ops::BlockMatMul>()}, std::move(operands));
          }};
}

template <typename Visit>
auto VisitFusedOp(const Node& fused, const Visit& visit) {
  if (fused.Is<FusedConv>()) return visit(*fused.As<FusedConv>());
  return fused.Is<FusedMatMul>() ? visit(*fused.As<FusedMatMul>()) : visit(*fused.As<FusedBlockMatMul>());
}

// A fused op that can still take more.
Pattern OpenProduct() {
  const auto is_open = [](const Value& value) {
    return VisitFusedOp(*value.producer(), [](const auto& op) { return !op.activation; });
  };
  return Op<FusedConv, FusedMatMul, FusedBlockMatMul>().UsedOnce().Where(is_open, "have no activation yet");
}

Rule FuseAddend() {
  const Pattern product = OpenProduct(), addend = Any(), sum = Op<ops::Add>(product, addend);
  return {"fuse-addend", "A bias or a residual is added while the product is in registers.", sum,
          [=](const Match& m, Builder& b) -> Rewrite {
            const Node& fused = m.node(product);
            Values operands = fused.CopyOperands(kResidual + 1);
            const int64_t axis = fused.Is<FusedConv>() ? 1 : m.type(product).rank() - 1;
            if (!operands[kBias] && RunsAlong(m[addend], m[product], axis)) {
              operands[kBias] = AsVector(m[addend], b);
            } else if (!operands[kResidual] && m.type(addend).dims() == m.type(product).dims()) {
              operands[kResidual] = m[addend];
            } else {
              return Refuse("the addend is no first bias and no first residual");
            }
            return b.Add(fused.op(), std::move(operands));
          }};
}

// view(product) + r is view(product + unview(r)).
Rule FuseViewedResidual() {
  const Pattern product = OpenProduct(), view = Op<ops::Transpose, ops::Reshape>(product).UsedOnce();
  const Pattern addend = Any(), sum = Op<ops::Add>(view, addend);
  return {"fuse-viewed-residual", "A residual is added to a product before that is transposed or reshaped.", sum,
          [=](const Match& m, Builder& b) -> Rewrite {
            Values operands = m.node(product).CopyOperands(kResidual + 1);
            if (operands[kResidual] || m.type(addend).dims() != m.type(view).dims())
              return Refuse("the addend is no first residual");
            if (m[addend]->constant()) return Refuse("each plan would have its own copy of the addend");
            const auto* transpose = m.node(view).As<ops::Transpose>();
            operands[kResidual] = transpose ? b.Add(ops::Transpose{Inverse(transpose->perm)}, m[addend])
                                            : BuildReshape(b, m[addend], m.type(product).dims());
            if (!operands[kResidual]) return Refuse("the product's shape is no constant target");
            Values viewed = m.node(view).CopyOperands();
            viewed[0] = b.Add(m.node(product).op(), std::move(operands));
            return b.Add(m.node(view).op(), std::move(viewed));
          }};
}

Rule FuseActivation() {
  const Pattern product = OpenProduct();
  return {"fuse-activation", "An activation is applied while the product is in the cache.",
          Pattern::OfOps(scalar::OpsWithFormulas(), {product}), [=](const Match& m, Builder& b) -> Rewrite {
            const std::optional<Activation> activation = Activation::Of(m.root());
            if (!activation) return Refuse("it is no function of one float");
            return VisitFusedOp(m.node(product), [&](auto op) {
              op.activation = *activation;
              return b.Add(op, m.node(product).CopyOperands(kResidual + 1));
            });
          }};
}

Rule FuseEmbeddingBag(const NodePredicate& is_supported) {
  const Pattern table = Any(), indices = Any(), rows = Op<ops::Gather>(table, indices).UsedOnce();
  const Pattern sum = Supported(Op<ops::ReduceSum>(rows), is_supported);
  return {"fuse-embedding-bag", "Rows of a table are summed as they are gathered.", sum,
          [=](const Match& m, Builder& b) -> Rewrite {
            if (m.type(table).rank() != 2 || m.attrs<ops::Gather>(rows).axis != 0)
              return Refuse("it gathers no rows of a matrix");
            if (ops::ResolveReduction(m.root())->axes != Sizes{m.type(indices).rank() - 1})
              return Refuse("it sums another axis");
            Value* bags = b.Add(EmbeddingBag{}, m[table], m[indices]);
            return ops::ResolveReduction(m.root())->keepdims ? b.Add(ops::Unsqueeze{}, bags, b.Ints({-2})) : bags;
          }};
}

}  // namespace

Pass KeepTiedWeightsPass() {
  const Pattern x = Any(), table = Const(), transposed = Op<ops::Transpose>(table),
                product = Op<ops::MatMul>(x, transposed);
  const auto keep = [=](const Match& m, Builder& b) -> Rewrite {
    constexpr int64_t kSmallestTable = int64_t{1} << 20U;
    const Tensor& weights = m.constant(table);
    if (m[table]->num_uses() < 2 || weights.num_bytes() < kSmallestTable)
      return Refuse("its weights are its own, or small");
    if (weights.dtype() != DType::kFloat32 || m.attrs<ops::Transpose>(transposed).perm != Sizes{1, 0} ||
        !m.type(x).is_ranked() || m.type(x).rank() < 2) {
      return Refuse("it multiplies no rows by a transposed matrix of floats");
    }
    return b.Add(FusedMatMul{.transposes_weights = true}, m[x], m[table]);
  };
  const std::string name = "keep-tied-weights";
  const std::string description = "A product reads a shared table as it is, and not a transposed copy.";
  return RewritePass(name, description, {{name, description, product, keep}});
}

Pass SelectKernelsPass(const NodePredicate& is_supported) {
  return Required(RewritePass("select-kernels", "Turns convolutions and matrix products into fused ops.",
                              {SelectConv(is_supported), SelectMatMul(is_supported), SelectBlockMatMul(is_supported),
                               SelectGemm(is_supported)}));
}

Pass FuseEpiloguesPass(const NodePredicate& is_supported) {
  return RewritePass("fuse-epilogues", "Moves what follows a convolution, a product or a lookup into its kernel.",
                     {FuseAddend(), FuseViewedResidual(), FuseActivation(), FuseEmbeddingBag(is_supported)});
}

}  // namespace graphopt
