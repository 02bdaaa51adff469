#include "backends/onednn/codes/code_ops.h"

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/quantization.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/ops/images/sliding_window.h"

namespace graphopt::onednn {

void CodeProduct::Fields(FieldVisitor& f) {
  conv ? conv->Fields(f) : f("transposes_weights", transposes_weights);
  rescaling.Fields(f);
}

absl::Status CodeProduct::Infer(InferContext& c) const {
  const Dims& weights = c.dims(kCodeWeights);
  if (conv) {
    ABSL_ASSIGN_OR_RETURN(Dims dims, ops::ConvolvedDims(conv->window, conv->group, c.dims(kCodes), weights));
    return c.Yield(rescaling.dtype(), std::move(dims));
  }
  Dims dims = c.dims(kCodes);
  if (dims.back().Equals(weights[transposes_weights ? 1 : 0]) == Answer::kNo)
    return Invalid(c.type(kCodes).ToString(), " cannot be multiplied by ", ToString(weights));
  dims.back() = weights[transposes_weights ? 0 : 1];
  return c.Yield(rescaling.dtype(), std::move(dims));
}

void CodeProduct::Cost(CostContext& c) const {
  c.AddProducts(c.result_dims(), conv ? c.dims(kCodeWeights, 1) : c.dims(kCodes, -1));
}

absl::StatusOr<Values> CodeProduct::Decompose(const Node& node, Builder& b) const {
  Values left = {node.operand(kCodes), node.operand(kFactor), node.operand(kCodeZero)};
  if (left[0]->type().dtype == DType::kFloat32) left = b.AddNode({ops::DynamicQuantizeLinear{}, {left[0]}, 3});
  Value* weights =
      transposes_weights ? b.Add(ops::Transpose{}, node.operand(kCodeWeights)) : node.operand(kCodeWeights);
  const Operator product = conv ? Operator(ops::ConvInteger{conv->window, conv->group}) : ops::MatMulInteger{};
  Expr sums(b, b.Add(product, left[0], weights, left[2], node.operand(kWeightZeros)));
  ABSL_RETURN_IF_ERROR(b.status());
  const int64_t axis = ChannelAxis(sums.rank());
  if (node.operand(kOffsets)) sums = sums + Expr(b, node.operand(kOffsets)).Along(axis, sums.rank());
  sums = sums.CastTo(DType::kFloat32);
  if (left[1]) sums = sums * Expr(b, left[1]);
  return Values{rescaling.Apply(sums, Expr(b, node.operand(kOther)), axis).value()};
}

absl::Status Recode::Infer(InferContext& c) const { return c.Yield(rescaling.dtype(), c.dims(kCodes)); }

absl::StatusOr<Values> Recode::Decompose(const Node& node, Builder& b) const {
  const Expr centered = Expr(b, node.operand(kCodes)).CastTo(DType::kFloat32) - static_cast<double>(zero);
  return Values{rescaling.Apply(centered, Expr(b, node.operand(kOther)), axis).value()};
}

}  // namespace graphopt::onednn
