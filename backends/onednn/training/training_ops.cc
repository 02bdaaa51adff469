#include "backends/onednn/training/training_ops.h"

#include "backends/onednn/conv/convolution.h"
#include "backends/onednn/kernels.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/passes/edit.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/resolved.h"

namespace graphopt::onednn {
namespace {

constexpr std::string_view kMergeBiasGrad = "merge-bias-grad";

bool IsComputedHere(const Value& value) { return HasKernel(*value.producer()).ok(); }

Value* DropIfKeyed(const ops::KeyedDropout& dropout, Value* x, Value* key, Builder& b) {
  return key ? b.Add(dropout, x, key) : x;
}

Rule FuseRelu() {
  const Pattern norm = Op<ops::BatchNormalization>().UsedOnce().Where(IsComputedHere, "have a kernel");
  return {"fuse-batch-norm-relu", "A Relu is applied as a batch is normalized by its own statistics.",
          Op<ops::Relu>(norm), [=](const Match& m, Builder& b) -> Rewrite {
            return b.Add(RectifiedBatchNorm{m.attrs<ops::BatchNormalization>(norm).epsilon},
                         m.node(norm).CopyOperands());
          }};
}

Rule FuseReluGrad() {
  const Pattern x = Any(), scale = Any(), bias = Any(), mean = Any(), variance = Any(), gradient = Any(), key = Any();
  const Pattern y = Op<RectifiedBatchNorm>(x, scale, bias, mean, variance);
  const Pattern dropped = Op<ops::KeyedDropout>(gradient, key).UsedOnce();
  const Pattern cut = Op<ops::Where>(Op<ops::Greater>(y, Number(0)), OneOf({dropped, gradient}), Number(0)).UsedOnce();
  return {"fuse-batch-norm-grad", "The gradients of a Relu and a dropout are taken within that of the normalization.",
          Pattern::OfOps(Ops<ops::BatchNormalizationGrad>(), {cut, x, scale, mean, variance}),
          [=](const Match& m, Builder& b) -> Rewrite {
            RectifiedBatchNormGrad fused{m.attrs<RectifiedBatchNorm>(y)};
            if (m.node(y).operand(RectifiedBatchNorm::kKey)) return Refuse("the Relu's result is not what is compared");
            if (fused.forward.epsilon != m.root().As<ops::BatchNormalizationGrad>()->epsilon)
              return Refuse("the two epsilons differ");
            if (m.type(gradient).dims() != m.type(x).dims()) return Refuse("the gradient is broadcast");
            if (!HasKernel(m.root()).ok()) return Refuse("it has no kernel");
            if (m[dropped]) fused.forward.dropout = m.attrs<ops::KeyedDropout>(dropped);
            return b.AddNode(
                {fused, {m[gradient], m[x], m[scale], m[mean], m[variance], m[bias], m[key]}, m.root().num_results()});
          }};
}

Rule FuseDropout() {
  const Pattern norm = Op<RectifiedBatchNorm>().UsedOnce(), key = Any(), dropout = Op<ops::KeyedDropout>(norm, key);
  return {"fuse-batch-norm-dropout", "A dropout after that Relu is applied in the same pass.", dropout,
          [=](const Match& m, Builder& b) -> Rewrite {
            if (m.node(norm).operand(RectifiedBatchNorm::kKey)) return Refuse("it has a dropout already");
            Values operands = m.node(norm).CopyOperands();
            operands.push_back(m[key]);
            return b.Add(
                RectifiedBatchNorm{m.attrs<RectifiedBatchNorm>(norm).epsilon, m.attrs<ops::KeyedDropout>(dropout)},
                std::move(operands));
          }};
}

// A ReduceSum of `gradient` over all but its channels, or null.
Node* FindChannelSum(const Value* gradient) {
  Sizes axes = AllAxes(gradient->type().rank());
  axes.erase(axes.begin() + 1);
  for (const Use& use : gradient->uses()) {
    Node& user = use.user();
    const std::optional<ops::Reduction> sum = user.Is<ops::ReduceSum>() ? ops::ResolveReduction(user) : std::nullopt;
    if (sum && sum->axes == axes) return &user;
  }
  return nullptr;
}

// The merged node takes the place of the earlier of the two. That is null if the image is not there by then.
Node* PlaceToMerge(Node& weight_grad, Node& sum) {
  bool image_is_later = false;
  for (const Node* node = &weight_grad; node; node = node->previous()) {
    if (node == &sum) return image_is_later ? nullptr : &sum;
    image_is_later |= node == weight_grad.operand(0)->producer();
  }
  return &weight_grad;
}

absl::StatusOr<bool> MergeBiasGrads(Graph& graph, PassManager& manager) {
  std::vector<Node*> weight_grads;
  for (Node& node : graph.nodes()) {
    if (!graph.is_body() && node.Is<ops::ConvWeightGrad>() && node.num_results() == 1) weight_grads.push_back(&node);
  }
  bool changed = false;
  for (Node* node : weight_grads) {
    Node* sum = HasKernel(*node).ok() ? FindChannelSum(node->operand(1)) : nullptr;
    Node* place = sum ? PlaceToMerge(*node, *sum) : nullptr;
    if (!place) continue;
    Edit edit(manager, graph, place, kMergeBiasGrad);
    Builder& b = edit.builder();
    const Values both = b.AddNode({node->op(), node->CopyOperands(), 2});
    Value* bias_grad = b.Add(ops::Reshape{}, both[1], b.Ints(SizesOf(sum->result())));
    ABSL_ASSIGN_OR_RETURN(const bool merged, edit.Commit({{node->result(), both[0]}, {sum->result(), bias_grad}}));
    changed |= merged;
  }
  return changed;
}

}  // namespace

ops::Conv ConvOfWeightGrad(const Node& node) {
  ops::Conv conv = node.As<ops::ConvWeightGrad>()->conv;
  const Sizes image = SizesOf(node.operand(0));
  conv.window.FillDefaults(static_cast<int>(image.size()) - 2);
  conv.window.pads = conv.window.ResolvePads({image.begin() + 2, image.end()});
  return conv;
}

absl::Status RectifiedBatchNorm::Infer(InferContext& c) const { return c.Yield(c.dtype(0), c.dims(0)); }

absl::StatusOr<Values> RectifiedBatchNorm::Decompose(const Node& node, Builder& b) const {
  Values operands = node.CopyOperands();
  operands.resize(kKey);
  Value* rectified = b.Add(ops::Relu{}, b.Add(ops::BatchNormalization{epsilon}, std::move(operands)));
  return Values{DropIfKeyed(dropout, rectified, node.operand(kKey), b)};
}

absl::Status RectifiedBatchNormGrad::Infer(InferContext& c) const {
  return c.YieldAll({{c.dtype(1), c.dims(1)}, {c.dtype(2), c.dims(2)}, {c.dtype(2), c.dims(2)}});
}

absl::StatusOr<Values> RectifiedBatchNormGrad::Decompose(const Node& node, Builder& b) const {
  Values operands = node.CopyOperands();
  Value* y = b.Add(ops::BatchNormalization{forward.epsilon}, operands[1], operands[2], operands[kBias], operands[3],
                   operands[4]);
  Value* zero = b.ScalarLike(y, 0);
  operands[0] = b.Add(ops::Where{}, b.Add(ops::Greater{}, y, zero),
                      DropIfKeyed(forward.dropout, operands[0], node.operand(kKey), b), zero);
  operands.resize(kBias);
  return b.AddNode({ops::BatchNormalizationGrad{forward.epsilon}, std::move(operands), node.num_results()});
}

Pass FuseBatchNormPass() {
  return RewritePass("fuse-batch-norm", "Moves what follows a training BatchNormalization into its two kernels.",
                     {FuseRelu(), FuseReluGrad(), FuseDropout()});
}

Pass MergeBiasGradPass() {
  return {std::string(kMergeBiasGrad), "Sums the gradient of a convolution's bias while that of its weights is taken.",
          MergeBiasGrads};
}

}  // namespace graphopt::onednn
