// The rules that take what follows an op on codes into its Rescaling.
#include <algorithm>

#include "backends/onednn/codes/code_ops.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/quantization.h"
#include "ir/types/finite.h"
#include "lowering/scalar/formulas.h"

namespace graphopt::onednn {
namespace {

// Of a Recode that does no more than DequantizeLinear.
std::optional<LinearCode> PlainCodeOf(const Value& value) {
  const auto* op = value.ProducedBy<Recode>();
  if (!op || !op->rescaling.is_linear() || op->rescaling.is_per_channel()) return std::nullopt;
  return LinearCode{op->rescaling.stages().front().scale[0], op->zero};
}

// A CodeProduct or a Recode that is being extended.
class Draft {
 public:
  explicit Draft(const Node& node)
      : node_(&node),
        product_(node.As<CodeProduct>()),
        rescaling_(product_ ? product_->rescaling : node.As<Recode>()->rescaling),
        operands_(node.CopyOperands(kFactor + 1)) {
    if (product_) axis_ = product_->ChannelAxis(node.result()->type().rank());
    if (!product_ && rescaling_.is_per_channel()) axis_ = node.As<Recode>()->axis;
  }

  Rescaling& rescaling() { return rescaling_; }
  Value*& operand(CodeOperand index) { return operands_[index]; }

  // The elements of a finite constant that is one number, or has one for each channel. Its first axis is the result's
  // `first_axis`, or else the two end together.
  std::optional<PerChannel> ReadPerChannel(const Value* value, std::optional<int64_t> first_axis = {}) {
    const Tensor* constant = value->constant();
    const Type& type = node_->result()->type();
    if (!constant || constant->rank() > type.rank() || constant->dtype() != DType::kFloat32) return std::nullopt;
    for (int own = 0; own < constant->rank(); ++own) {
      const int64_t axis = first_axis.value_or(type.rank() - constant->rank()) + own;
      if (constant->size(own) == 1) continue;
      if (axis_.value_or(axis) != axis || type.dim(axis) != constant->size(own)) return std::nullopt;
      axis_ = axis;
    }
    if (constant->num_elements() == 0 || !IsAllFinite(*constant)) return std::nullopt;
    const std::vector<double> values = constant->ToDoubles();
    return PerChannel(values.begin(), values.end());
  }

  Rewrite Finish(Builder& b) {
    constexpr size_t kMostStages = 6;
    if (rescaling_.stages().size() > kMostStages) return Refuse("it does enough already");
    while (!operands_.back()) operands_.pop_back();
    if (product_) return b.Add(CodeProduct{product_->conv, product_->transposes_weights, rescaling_}, operands_);
    return b.Add(Recode{node_->As<Recode>()->zero, axis_.value_or(0), rescaling_}, operands_);
  }

 private:
  const Node* node_;
  const CodeProduct* product_;
  Rescaling rescaling_;
  Values operands_;
  std::optional<int64_t> axis_;
};

// Several readers may each dequantize the same codes.
Pattern Extensible() {
  const auto is_free = [](const Value& value) {
    return value.type().dtype == DType::kFloat32 && (value.num_uses() == 1 || PlainCodeOf(value));
  };
  return Op<CodeProduct, Recode>().Where(is_free, "give floats that nothing else needs");
}

Rule FuseQuantization() {
  const Pattern source = Extensible();
  return {"fuse-quantization", "Values are quantized before they are stored.", Op<ops::QuantizeLinear>(source),
          [=](const Match& m, Builder& b) -> Rewrite {
            const std::optional<LinearCode> code = LinearCode::Of(m.root());
            if (!code) return Refuse("it has not one constant scale for 8-bit codes");
            Draft draft(m.node(source));
            draft.rescaling().Quantize(*code, m.root().result()->type().dtype);
            return draft.Finish(b);
          }};
}

Rule FuseDequantization() {
  const Pattern codes = Any().Ranked();
  return {"fuse-quantization", "Codes that are only dequantized are never stored.", Op<ops::DequantizeLinear>(codes),
          [=](const Match& m, Builder& b) -> Rewrite {
            const std::optional<LinearCode> code = LinearCode::Of(m.root());
            if (!code) return Refuse("it has not one constant scale for 8-bit codes");
            const Node* source = m[codes]->producer();
            const bool is_chain = m[codes]->num_uses() == 1 && m.root().result()->num_uses() == 1;
            if (is_chain && source && source->Is<CodeProduct, Recode>()) {
              Draft draft(*source);
              draft.rescaling().Dequantize(*code);
              if (Rewrite longer = draft.Finish(b); longer.refusal.empty()) return longer;
            }
            Recode op{code->zero};
            op.rescaling.Multiply({code->scale});
            return b.Add(op, m[codes]);
          }};
}

Rule FuseConstant() {
  const Pattern source = Extensible(), constant = Const();
  const Pattern root = OneOf({Op<ops::Add, ops::Mul>(source, constant), Op<ops::Sub, ops::Div>(source, constant)});
  return {"fuse-rescaling", "Arithmetic with a constant for each channel joins the scales.", root,
          [=](const Match& m, Builder& b) -> Rewrite {
            Draft draft(m.node(source));
            std::optional<PerChannel> numbers = draft.ReadPerChannel(m[constant]);
            if (!numbers || (m.root().Is<ops::Div>() && std::ranges::count(*numbers, 0) > 0))
              return Refuse("the constant is no finite number for each channel");
            if (m.root().Is<ops::Sub>()) std::ranges::transform(*numbers, numbers->begin(), std::negate());
            if (m.root().Is<ops::Add, ops::Sub>()) draft.rescaling().Add(*numbers);
            if (m.root().Is<ops::Mul>()) draft.rescaling().Multiply(*numbers);
            if (m.root().Is<ops::Div>()) draft.rescaling().Divide(*numbers);
            return draft.Finish(b);
          }};
}

Rule FuseBatchNormalization() {
  const Pattern source = Extensible();
  return {"fuse-rescaling", "So does a BatchNormalization.", Op<ops::BatchNormalization>(source),
          [=](const Match& m, Builder& b) -> Rewrite {
            Draft draft(m.node(source));
            std::vector<PerChannel> parts;
            for (const Value* operand : m.root().operands().subspan(1)) {
              std::optional<PerChannel> numbers = draft.ReadPerChannel(operand, 1);
              if (!numbers) return Refuse("its statistics are no finite constants along the channels");
              parts.push_back(*std::move(numbers));
            }
            PerChannel &scale = parts[0], &shift = parts[1];
            for (size_t i = 0; i < scale.size(); ++i) {
              scale[i] /= std::sqrt(parts[3][i] + m.root().As<ops::BatchNormalization>()->epsilon);
              shift[i] -= parts[2][i] * scale[i];
              if (!std::isfinite(scale[i] + shift[i])) return Refuse("a variance is not positive");
            }
            draft.rescaling().Multiply(scale);
            draft.rescaling().Add(shift);
            return draft.Finish(b);
          }};
}

Rule FuseFactor() {
  const Pattern source = Op<CodeProduct>().UsedOnce(), scales = Const();
  const Pattern factor = Any().Ranked().Where([](const Value& value) { return IsOneElement(&value); }, "be one number");
  return {"fuse-rescaling", "So does the scale that a run finds for a product's input.",
          Op<ops::Mul>(source, Maybe<ops::Mul>(factor, scales)), [=](const Match& m, Builder& b) -> Rewrite {
            Draft draft(m.node(source));
            const bool has_factor = draft.operand(kFactor) || draft.operand(kCodes)->type().dtype == DType::kFloat32;
            if (has_factor || !draft.rescaling().is_linear() || m.type(factor).rank() > m.type(source).rank())
              return Refuse("its sums have been through more than scales");
            const std::optional<PerChannel> numbers = m[scales] ? draft.ReadPerChannel(m[scales]) : PerChannel{1};
            if (!numbers) return Refuse("the constant is no finite number for each channel");
            draft.rescaling().Multiply(*numbers);
            draft.operand(kFactor) = m[factor];
            return draft.Finish(b);
          }};
}

Rule FuseOther() {
  const Pattern source = Extensible(), other = Any().Ranked();
  return {"fuse-other-codes", "A residual is added, or other codes multiply, before the values are stored.",
          Op<ops::Add, ops::Mul>(source, other), [=](const Match& m, Builder& b) -> Rewrite {
            Draft draft(m.node(source));
            const std::optional<LinearCode> code = PlainCodeOf(*m[other]);
            if (draft.operand(kOther) || m.type(other).dims() != m.type(source).dims())
              return Refuse("the other operand is no first one of the same shape");
            if (!code && (m.root().Is<ops::Mul>() || PlainCodeOf(*m[source])))
              return Refuse("it is better done as floats");
            draft.rescaling().Meet(m.root().Is<ops::Add>() ? Meeting::kAdds : Meeting::kMultiplies,
                                   code.value_or(LinearCode{}));
            draft.operand(kOther) = code ? m.node(other).operand(kCodes) : m[other];
            return draft.Finish(b);
          }};
}

Rule FuseCodeActivation() {
  const Pattern source = Extensible();
  return {"fuse-activation", "An activation is applied before the values are stored.",
          Pattern::OfOps(scalar::OpsWithFormulas(), {source}), [=](const Match& m, Builder& b) -> Rewrite {
            const std::optional<Activation> activation = Activation::Of(m.root());
            if (!activation || m.root().operand(0) != m[source]) return Refuse("it is no function of one float");
            Draft draft(m.node(source));
            draft.rescaling().Activate(*activation);
            return draft.Finish(b);
          }};
}

Rule FuseDynamicQuantization() {
  const Pattern x = Any(), codes = Op<ops::DynamicQuantizeLinear>(x).UsedOnce();
  return {"fuse-quantization", "A product that alone reads dynamically quantized codes makes them itself.",
          Op<CodeProduct>(codes), [=](const Match& m, Builder& b) -> Rewrite {
            Draft draft(m.root());
            const Values found = m.node(codes).results();
            if (found != Values{m[codes], draft.operand(kFactor), draft.operand(kCodeZero)})
              return Refuse("it has another scale or zero point");
            draft.operand(kCodes) = m[x];
            draft.operand(kFactor) = draft.operand(kCodeZero) = nullptr;
            return draft.Finish(b);
          }};
}

}  // namespace

Pass FuseCodesPass() {
  return RewritePass("fuse-codes", "Moves the elementwise steps of a quantized model into the op on codes before them.",
                     {FuseQuantization(), FuseDequantization(), FuseConstant(), FuseBatchNormalization(), FuseFactor(),
                      FuseOther(), FuseCodeActivation(), FuseDynamicQuantization()});
}

}  // namespace graphopt::onednn
