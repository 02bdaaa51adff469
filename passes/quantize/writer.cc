#include "passes/quantize/writer.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/quantization.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/contrib/contrib.h"

namespace graphopt::quantize {
namespace {

Expr ConstantExpr(Builder& b, const Tensor& tensor) {
  return {b, tensor.dtype() == DType::kUndefined ? nullptr : b.Constant(tensor)};
}

// A view of shared weights. With a source, an Edit does not fold it into a second copy.
Expr Viewed(const Layer& layer, Operator op, const std::vector<Expr>& operands) {
  NodeSpec spec{.op = std::move(op), .origin = {.sources = {layer.node->origin().name}}};
  for (const Expr& operand : operands) spec.operands.push_back(operand.value());
  Builder& b = operands.front().builder();
  return {b, b.AddNode(std::move(spec)).front()};
}

Operator MicrosoftOp(std::string name, const std::map<std::string, int64_t>& numbers) {
  Attributes attributes;
  for (const auto& [attribute, number] : numbers) attributes.push_back({attribute, number});
  return ops::MicrosoftOp(std::move(name), std::move(attributes));
}

// The bias of a layer, if it is a constant with an element for each channel.
const Tensor* PlainBias(const Layer& layer, int64_t channels) {
  const auto* gemm = layer.node->As<ops::Gemm>();
  const Tensor* bias = layer.node->operand(2) ? layer.node->operand(2)->constant() : nullptr;
  return bias && bias->sizes() == Sizes{channels} && (!gemm || (gemm->alpha == 1 && gemm->beta == 1)) ? bias : nullptr;
}

// The nodes of one layer in one form.
class Spelling {
 public:
  Spelling(const Layer& layer, const Unit& unit, const CodedWeights& weights, Expr input, Expr addend)
      : layer_(&layer),
        unit_(&unit),
        weights_(&weights),
        gemm_(layer.node->As<ops::Gemm>()),
        b_(&input.builder()),
        input_(input),
        addend_(addend) {}

  Expr Blocks(const ops::BlockFormat& format) const {
    constexpr int64_t kRoundsActivations = 4;
    const Expr codes = ConstantExpr(*b_, weights_->codes), zeros = ConstantExpr(*b_, weights_->zeros);
    if (!layer_->is_table()) {
      const Operator product = MicrosoftOp("MatMulNBits", {{"K", format.depth},
                                                           {"N", unit_->channels()},
                                                           {"bits", format.bits},
                                                           {"block_size", format.block_size},
                                                           {"accuracy_level", kRoundsActivations}});
      return Completed(zeros ? Left().Apply(product, codes, Scales(), zeros) : Left().Apply(product, codes, Scales()));
    }
    const Operator lookup =
        MicrosoftOp("GatherBlockQuantized", {{"bits", format.bits}, {"block_size", format.block_size}});
    const Sizes flat = {unit_->channels(), format.code_bytes()};
    const Expr table = unit_->layers.size() == 1 ? ConstantExpr(*b_, weights_->codes.Reshaped(flat))
                                                 : Viewed(*layer_, ops::Reshape{}, {codes, codes.Operand(flat)});
    const Expr rows = zeros ? table.Apply(lookup, input_, Scales(), zeros) : table.Apply(lookup, input_, Scales());
    if (format.depth % format.block_size == 0) return rows;
    return rows.Apply(ops::Slice{}, Sizes{0}, Sizes{format.depth}, Sizes{-1});
  }

  Expr Lookup() const {
    const Expr scales = ConstantExpr(*b_, weights_->scales.Reshaped({unit_->channels(), 1}));
    return ConstantExpr(*b_, weights_->codes)
               .Apply(ops::Gather{}, input_)
               .Apply(ops::DequantizeLinear{}, scales.Operand(1), Middle()) *
           scales.Apply(ops::Gather{}, input_);
  }

  // With a coding, the input is to be codes already.
  Expr Dequantizing(const std::optional<Coding>& coding) const {
    const int64_t axis = layer_->transposes ? 1 - unit_->channel_axis : unit_->channel_axis;
    const Expr zeros = Middle({unit_->channels()});
    Expr weights = Codes(layer_->transposes).Apply(ops::DequantizeLinear{axis}, Scales(), zeros);
    if (!coding && !layer_->is_conv() && layer_->node->graph().is_body()) {
      // ONNX Runtime would fail to fuse the DequantizeLinear of an outer graph's weights with the product.
      const Expr centered = Viewed(*layer_, ops::Cast{DType::kFloat32}, {Codes(layer_->transposes)}) - kMiddleCode;
      weights = centered * Scales().Along(axis, 2);
    }
    const Tensor* bias = coding ? PlainBias(*layer_, unit_->channels()) : nullptr;
    const Expr addend = bias ? CodedBias(*bias, coding->scale) : addend_;
    return addend ? input_.Apply(layer_->node->op(), weights, addend) : input_.Apply(layer_->node->op(), weights);
  }

  Expr Dynamic() const {
    const Values found = b_->AddNode({ops::DynamicQuantizeLinear{}, {Left().value()}, 3});
    const Expr codes(*b_, found[0]), scale(*b_, found[1]), zero(*b_, found[2]);
    const auto* conv = layer_->node->As<ops::Conv>();
    if (!conv) {
      const Expr sums = codes.Apply(ops::MatMulInteger{}, Codes(unit_->channel_axis == 0), zero, Middle());
      return Completed(sums.CastTo(DType::kFloat32) * (scale * Scales()));
    }
    const Expr sums = codes.Apply(ops::ConvInteger{conv->window, conv->group}, Codes(false), zero, Middle());
    const Expr y = sums.CastTo(DType::kFloat32) * (scale * Scales().Along(1, unit_->weights.rank()));
    return addend_ ? y + addend_.Along(1, unit_->weights.rank()) : y;
  }

 private:
  Expr Scales() const { return ConstantExpr(*b_, weights_->scales); }
  Expr Middle(Sizes sizes = {}) const {
    return ConstantExpr(*b_, Tensor::Splat(Tensor::FromInts(DType::kUint8, {}, {kMiddleCode}), std::move(sizes)));
  }
  Expr Codes(bool transposed) const {
    const Expr codes = ConstantExpr(*b_, weights_->codes);
    if (!transposed) return codes;
    return unit_->layers.size() == 1 ? codes.Apply(ops::Transpose{}) : Viewed(*layer_, ops::Transpose{}, {codes});
  }
  Expr Left() const { return gemm_ && gemm_->trans_a ? input_.Apply(ops::Transpose{}) : input_; }

  // What a Gemm does after its product.
  Expr Completed(Expr y) const {
    if (gemm_ && gemm_->alpha != 1) y = y * gemm_->alpha;
    if (!addend_ || gemm_->beta == 0) return y;
    return y + (gemm_->beta == 1 ? addend_ : addend_ * gemm_->beta);
  }

  Expr CodedBias(const Tensor& bias, float input_scale) const {
    std::vector<float> scales(unit_->channels());
    std::vector<double> codes = bias.ToDoubles();
    for (size_t i = 0; i < codes.size(); ++i) {
      scales[i] = input_scale * weights_->scales.values<float>()[i];
      codes[i] = std::round(codes[i] / scales[i]);
      if (!(std::abs(codes[i]) <= INT32_MAX)) return addend_;
    }
    return ConstantExpr(*b_, Tensor::FromDoubles(DType::kInt32, bias.sizes(), codes))
        .Apply(ops::DequantizeLinear{0}, ConstantExpr(*b_, Tensor::Of(bias.sizes(), scales)));
  }

  const Layer* layer_;
  const Unit* unit_;
  const CodedWeights* weights_;
  const ops::Gemm* gemm_;
  Builder* b_;
  Expr input_;
  Expr addend_;
};

bool IsByBlocks(Form form) { return form <= Form::kEightBitBlocks; }

}  // namespace

std::string_view NameOf(Form form) {
  constexpr std::array<std::string_view, 6> kNames = {"int4", "int8 blocks", "int8", "int8", "int8 weights", "float32"};
  return kNames.at(static_cast<size_t>(form));
}

Expr LayerWriter::ThroughCodes(Expr x, Coding coding) {
  const Expr scale = x.Operand(coding.scale);
  const Expr zero = ConstantExpr(x.builder(), Tensor::FromInts(DType::kUint8, {}, {coding.zero}));
  return x.Apply(ops::QuantizeLinear{}, scale, zero).Apply(ops::DequantizeLinear{}, scale, zero);
}

// A channel whose weights are next to nothing must still hold its bias in the scale of its sums.
std::vector<float> LayerWriter::LeastScales(const Anatomy& anatomy, const Unit& unit) const {
  constexpr double kLargestBias = 1 << 23U;
  std::vector<float> least(unit.channels());
  for (const int index : unit.layers) {
    const Layer& layer = anatomy.layers[index];
    const Tensor* bias = PlainBias(layer, unit.channels());
    const std::optional<Coding>& coding = CodingOf(anatomy, layer.input());
    for (int64_t i = 0; bias && coding && i < unit.channels(); ++i)
      least[i] = std::max(least[i], static_cast<float>(std::abs(bias->DoubleAt(i)) / coding->scale / kLargestBias));
  }
  return least;
}

void LayerWriter::Prepare(const Anatomy& anatomy, int unit, Form form) {
  if (weights_.contains({unit, form})) return;
  const Unit& given = anatomy.units[unit];
  weights_[{unit, form}] = IsByBlocks(form) ? ByBlocks(given, FormatOf(given, form), findings_->importance[unit])
                                            : ByChannels(given, LeastScales(anatomy, given));
}

Expr LayerWriter::Write(const Anatomy& anatomy, const Layer& layer, Form form, const Operands& operands) const {
  const Unit& unit = anatomy.units[layer.unit];
  const Spelling spelling(layer, unit, weights_.at({layer.unit, form}), operands.input, operands.addend);
  if (IsByBlocks(form)) return spelling.Blocks(FormatOf(unit, form));
  if (layer.is_table()) return spelling.Lookup();
  return form == Form::kDynamic ? spelling.Dynamic() : spelling.Dequantizing(operands.coding);
}

}  // namespace graphopt::quantize
