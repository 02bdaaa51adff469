#include "lowering/fusion/fused_ops.h"

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/ops/images/sliding_window.h"

namespace graphopt {
namespace {

Value* AddIfPresent(Value* x, Value* addend, Builder& b) { return addend ? b.Add(ops::Add{}, x, addend) : x; }

}  // namespace

void FusedConv::Fields(FieldVisitor& f) {
  conv.Fields(f);
  activation.Fields(f, "activation");
  if (auto_pad != ops::AutoPad::kNotSet) f.Enum("pads_to", auto_pad, {"NOTSET", "SAME_UPPER", "SAME_LOWER"});
}

ops::Conv FusedConv::AtAnySize() const {
  ops::Conv plain = conv;
  if (auto_pad == ops::AutoPad::kNotSet) return plain;
  plain.window.auto_pad = auto_pad;
  std::ranges::fill(plain.window.pads, 0);
  return plain;
}

void FusedConv::Normalize(const InferContext& c) {
  if (auto_pad == ops::AutoPad::kNotSet) return;
  const std::optional<Sizes> spatial = ToSizes(ops::Spatial(c.dims(kInput)));
  if (spatial) conv.window.pads = AtAnySize().window.ResolvePads(*spatial);
}

absl::StatusOr<Values> FusedConv::Decompose(const Node& node, Builder& b) const {
  Value* product = b.Add(AtAnySize(), node.operand(kInput), node.operand(kWeights), node.operand(kBias));
  return Values{activation.Apply(AddIfPresent(product, node.operand(kResidual), b), b)};
}

void FusedMatMul::Fields(FieldVisitor& f) {
  f("transposes_weights", transposes_weights);
  activation.Fields(f, "activation");
}

absl::Status FusedMatMul::Infer(InferContext& c) const {
  Type weights = c.type(kWeights);
  if (transposes_weights) weights.shape = Dims(c.dims(kWeights).rbegin(), c.dims(kWeights).rend());
  InferContext product({{&c.type(kInput)}, {&weights}}, 1);
  ABSL_RETURN_IF_ERROR(ops::MatMul{}.Infer(product));
  return c.Yield(product.results()[0]);
}

void FusedMatMul::Cost(CostContext& c) const { ops::MatMul{}.Cost(c); }

absl::StatusOr<Values> FusedMatMul::Decompose(const Node& node, Builder& b) const {
  Value* weights = transposes_weights ? b.Add(ops::Transpose{}, node.operand(kWeights)) : node.operand(kWeights);
  Value* product = AddIfPresent(b.Add(ops::MatMul{}, node.operand(kInput), weights), node.operand(kBias), b);
  return Values{activation.Apply(AddIfPresent(product, node.operand(kResidual), b), b)};
}

absl::Status FusedBlockMatMul::Infer(InferContext& c) const {
  InferContext plain({{&c.type(kInput)},
                      {&c.type(kWeights)},
                      {&c.type(kBlockScales)},
                      {c.has(kBlockZeros) ? &c.type(kBlockZeros) : nullptr}},
                     1);
  ABSL_RETURN_IF_ERROR(product.Infer(plain));
  return c.Yield(plain.results()[0]);
}

absl::StatusOr<Values> FusedBlockMatMul::Decompose(const Node& node, Builder& b) const {
  Value* plain = b.Add(product, node.operand(kInput), node.operand(kWeights), node.operand(kBlockScales),
                       node.operand(kBlockZeros));
  return Values{
      activation.Apply(AddIfPresent(AddIfPresent(plain, node.operand(kBias), b), node.operand(kResidual), b), b)};
}

absl::Status MayFuseBlockMatMul(const Node& node) {
  for (const Value* operand : node.operands().subspan(1)) {
    if (operand && !operand->constant()) return Unsupported("its weights are not constant");
  }
  const DType dtype = node.result()->type().dtype;
  return dtype == DType::kFloat32 ? absl::OkStatus() : Unsupported("there is no kernel for ", Name(dtype));
}

absl::Status EmbeddingBag::Infer(InferContext& c) const {
  if (c.rank(0) != 2 || c.rank(1) == 0) return Invalid("it takes a matrix and bags of indices");
  Dims dims = c.dims(1);
  dims.back() = c.type(0).dim(1);
  return c.Yield(c.dtype(0), std::move(dims));
}

absl::StatusOr<Values> EmbeddingBag::Decompose(const Node& node, Builder& b) const {
  return Values{b.Add(ops::ReduceSum{false}, b.Add(ops::Gather{}, node.operand(0), node.operand(1)), b.Ints({-2}))};
}

}  // namespace graphopt
