#include "lowering/fusion/fused_ops.h"

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"

namespace graphopt {
namespace {

using Kind = Activation::Kind;

void VisitActivation(FieldVisitor& f, Activation& activation) {
  f.Enum("activation", activation.kind,
         {"none", "clip", "leaky_relu", "sigmoid", "tanh", "swish", "hard_sigmoid", "hard_swish", "gelu", "gelu_tanh"});
  f("alpha", activation.alpha), f("beta", activation.beta);
}

Value* Activate(const Activation& activation, Value* x, Builder& b) {
  const auto [kind, alpha, beta] = activation;
  switch (kind) {
    case Kind::kNone:
      return x;
    case Kind::kClip:
      return b.Add(ops::Clip{}, x, b.ScalarLike(x, alpha), b.ScalarLike(x, beta));
    case Kind::kLeakyRelu:
      return b.Add(ops::LeakyRelu{alpha}, x);
    case Kind::kSigmoid:
      return b.Add(ops::Sigmoid{}, x);
    case Kind::kTanh:
      return b.Add(ops::Tanh{}, x);
    case Kind::kSwish:
      return b.Add(ops::Swish{alpha}, x);
    case Kind::kHardSigmoid:
      return b.Add(ops::HardSigmoid{alpha, beta}, x);
    case Kind::kHardSwish:
      return b.Add(ops::HardSwish{}, x);
    case Kind::kGeluErf:
      return b.Add(ops::Gelu{}, x);
    case Kind::kGeluTanh:
      return b.Add(ops::Gelu{ops::Gelu::Approximation::kTanh}, x);
  }
  return x;
}

Value* AddIfPresent(Value* x, Value* addend, Builder& b) { return addend ? b.Add(ops::Add{}, x, addend) : x; }

}  // namespace

void FusedConv::Fields(FieldVisitor& f) {
  conv.Fields(f);
  VisitActivation(f, activation);
  f("algorithm", algorithm);
}

absl::StatusOr<Values> FusedConv::Decompose(const Node& node, Builder& b) const {
  Value* product = b.Add(conv, node.operand(kInput), node.operand(kWeights), node.operand(kBias));
  return Values{Activate(activation, AddIfPresent(product, node.operand(kResidual), b), b)};
}

void FusedMatMul::Fields(FieldVisitor& f) {
  f("transposes_weights", transposes_weights);
  VisitActivation(f, activation);
  f("algorithm", algorithm);
}

absl::Status FusedMatMul::Infer(InferContext& c) const {
  Type weights = c.type(kWeights);
  if (transposes_weights) weights.shape = Dims(c.dims(kWeights).rbegin(), c.dims(kWeights).rend());
  InferContext product({{&c.type(kInput)}, {&weights}}, 1);
  ABSL_RETURN_IF_ERROR(ops::MatMul{}.Infer(product));
  return c.Yield(product.results()[0]);
}

absl::StatusOr<Values> FusedMatMul::Decompose(const Node& node, Builder& b) const {
  Value* weights = transposes_weights ? b.Add(ops::Transpose{}, node.operand(kWeights)) : node.operand(kWeights);
  Value* product = AddIfPresent(b.Add(ops::MatMul{}, node.operand(kInput), weights), node.operand(kBias), b);
  return Values{Activate(activation, AddIfPresent(product, node.operand(kResidual), b), b)};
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
