// The rules that keep a quantized model's tensors as codes: its layers read codes, and what only moves elements moves
// codes.
#include <algorithm>

#include "backends/onednn/codes/code_ops.h"
#include "backends/onednn/codes/quantization.h"
#include "graphopt/ir/ops/blocks.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/pooling.h"
#include "graphopt/ir/ops/quantization.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/images/sliding_window.h"

namespace graphopt::onednn {
namespace {

// So many products of two codes cannot overflow their sum.
constexpr int64_t kMostTerms = INT32_MAX / (UINT8_MAX * UINT8_MAX);

bool HasLinearCode(const Value& value) { return LinearCode::Of(*value.producer()).has_value(); }

Pattern Dequantized(const Pattern& codes) {
  return Op<ops::DequantizeLinear>(codes).Where(HasLinearCode, "have one constant scale");
}

Pattern ComputedCodes() {
  return Any().Ranked().Where([](const Value& value) { return !value.constant(); }, "be no constant");
}

Pattern ConstantCodes() {
  return Const().Where([](const Value& value) { return HoldsByteCodes(&value); }, "be 8-bit codes");
}

PerChannel FloatsOf(const Tensor& tensor) {
  const std::vector<double> values = tensor.ToDoubles();
  return {values.begin(), values.end()};
}

// The axis of the weights along which the result's channels lie.
int64_t ChannelAxisOfWeights(const CodeProduct& op) { return op.conv || op.transposes_weights ? 0 : 1; }

absl::Status CheckProduct(const CodeProduct& op, const Value* codes, const Tensor& weights) {
  if (weights.num_elements() == 0 || codes->type().rank() == 0) return Unsupported("it has no weights");
  if (op.conv ? weights.rank() > 4 : weights.rank() != 2) return Unsupported("its weights have too many axes");
  const int64_t channels = weights.size(ChannelAxisOfWeights(op));
  if (weights.num_elements() / channels > kMostTerms) return Unsupported("its sums could overflow");
  const bool is_dense = !op.conv || op.conv->group == 1;
  return is_dense || (op.conv->group == channels && weights.size(1) == 1) ? absl::OkStatus()
                                                                          : Unsupported("it has groups");
}

// The constants that say what the operands of a layer stand for.
struct LayerCoding {
  Value* codes;
  float scale;
  Value* zero;
  Value* weights;
  const Tensor* weight_scales;
  Value* weight_zeros;
};

// Gives `op` the scales, and returns its operands.
absl::StatusOr<Values> StartProduct(CodeProduct& op, const LayerCoding& layer) {
  ABSL_RETURN_IF_ERROR(CheckProduct(op, layer.codes, *layer.weights->constant()));
  const PerChannel scales = FloatsOf(*layer.weight_scales);
  if (!std::ranges::all_of(scales, [](float scale) { return std::isfinite(scale); }))
    return Unsupported("a scale is not finite");
  op.rescaling.Multiply({layer.scale});
  op.rescaling.Multiply(scales);
  return Values{layer.codes, nullptr, layer.weights, layer.zero, layer.weight_zeros, nullptr};
}

// The codes of a bias that is quantized in the scale of the sums. Null for any other.
Value* OffsetsOf(const Value* bias, const CodeProduct& op, int64_t channels) {
  if (!bias || !bias->ProducedBy<ops::DequantizeLinear>()) return nullptr;
  const Node& node = *bias->producer();
  const auto is_constant = [](const Value* operand) { return !operand || operand->constant(); };
  if (!std::ranges::all_of(node.operands(), is_constant) || node.operand(0)->type().dtype != DType::kInt32 ||
      node.operand(0)->type().dims() != Dims{channels} || node.As<ops::DequantizeLinear>()->block_size != 0 ||
      (node.operand(2) && node.operand(2)->constant()->UniformValue() != 0)) {
    return nullptr;
  }
  // They must leave room for the sums.
  constexpr int64_t kLargest = int64_t{1} << 24U;
  const PerChannel own = FloatsOf(*node.operand(1)->constant()), &sums = op.rescaling.stages().front().scale;
  for (int64_t i = 0; i < channels; ++i) {
    const float scale = sums[i % sums.size()];
    if (!(std::abs(own[i % own.size()] - scale) <= 1e-6F * std::abs(scale))) return nullptr;
    if (std::abs(node.operand(0)->constant()->IntAt(i)) > kLargest) return nullptr;
  }
  return node.operand(0);
}

Rule SelectDequantizedLayer() {
  const Pattern codes = ComputedCodes(), x = Dequantized(codes), weights = ConstantCodes(), scales = Const();
  const Pattern w = Op<ops::DequantizeLinear>(weights, scales, Const().OrAbsent());
  const Pattern right = Maybe<ops::Transpose>(w), layer = Op<ops::Conv, ops::MatMul, ops::Gemm>(x, right);
  const auto select = [=](const Match& m, Builder& b) -> Rewrite {
    const auto* gemm = m.root().As<ops::Gemm>();
    CodeProduct op{.transposes_weights = gemm && gemm->trans_b};
    if (const auto* conv = m.root().As<ops::Conv>()) op.conv = *conv;
    if (m[right] != m[w]) {
      if (m.attrs<ops::Transpose>(right).perm != Sizes{1, 0}) return Refuse("its weights are permuted");
      op.transposes_weights = !op.transposes_weights;
    }
    const ops::DequantizeLinear& decoding = m.attrs<ops::DequantizeLinear>(w);
    if (m.constant(scales).num_elements() != 1 &&
        (decoding.block_size != 0 || decoding.axis != ChannelAxisOfWeights(op)))
      return Refuse("the scales of its weights vary within a channel");
    absl::StatusOr<Values> operands =
        StartProduct(op, {m[codes], LinearCode::Of(m.node(x))->scale, m.node(x).operand(2), m[weights],
                          &m.constant(scales), m.node(w).operand(2)});
    if (!operands.ok()) return Refuse(operands.status().message());
    if (gemm && gemm->trans_a) (*operands)[kCodes] = b.Add(ops::Transpose{}, m[codes]);
    if (gemm) op.rescaling.Multiply({gemm->alpha});
    Expr bias(b, gemm && gemm->beta == 0 ? nullptr : m.root().operand(2));
    if (bias && gemm && gemm->beta != 1) bias = bias * gemm->beta;
    (*operands)[kOffsets] = OffsetsOf(bias.value(), op, m.constant(weights).size(ChannelAxisOfWeights(op)));
    const Expr y(b, b.Add(op, *operands));
    if (!bias || (*operands)[kOffsets]) return y.value();
    return (y + (gemm ? bias : bias.Along(1, m.type(codes).rank()))).value();
  };
  return {"select-code-product", "A layer whose operands are dequantized multiplies their codes.", layer, select};
}

Rule SelectQLinearLayer() {
  const Pattern codes = Any().Ranked(), scale = Const(), zero = Const(), weights = ConstantCodes(), scales = Const();
  const Pattern zeros = Const(),
                layer = Op<ops::QLinearConv, ops::QLinearMatMul>(codes, scale, zero, weights, scales, zeros);
  const auto select = [=](const Match& m, Builder& b) -> Rewrite {
    Value* bias = m.root().operand(8);
    if (!HoldsByteCodes(m[codes]) || !IsOneElement(m[scale]) || !IsOneElement(m[zero]) || (bias && !bias->constant()))
      return Refuse("its input has several scales, or its bias is computed");
    if (m.root().operand(6)->type().dtype != DType::kFloat32) return Refuse("its scales are not float32");
    CodeProduct op;
    if (const auto* conv = m.root().As<ops::QLinearConv>()) op.conv = {conv->window, conv->group};
    absl::StatusOr<Values> operands = StartProduct(op, {m[codes], static_cast<float>(m.constant(scale).DoubleAt(0)),
                                                        m[zero], m[weights], &m.constant(scales), m[zeros]});
    if (!operands.ok()) return Refuse(operands.status().message());
    (*operands)[kOffsets] = bias;
    return b.Add(ops::QuantizeLinear{}, b.Add(op, *operands), m.root().operand(6), m.root().operand(7));
  };
  return {"select-code-product", "QLinearConv and QLinearMatMul are such layers too.", layer, select};
}

Rule SelectIntegerLayer() {
  const Pattern codes = Any().Ranked(), weights = ConstantCodes(), zero = Any().OrAbsent(), zeros = Const().OrAbsent();
  const Pattern sums = Op<ops::ConvInteger, ops::MatMulInteger>(codes, weights, zero, zeros).UsedOnce();
  const auto select = [=](const Match& m, Builder& b) -> Rewrite {
    if (m.root().result()->type().dtype != DType::kFloat32) return Refuse("its sums do not become float32");
    if (!HoldsByteCodes(m[codes]) || (m[zero] && (!m.type(zero).is_ranked() || !IsOneElement(m[zero]))))
      return Refuse("its input has several zero points");
    CodeProduct op;
    if (const auto* conv = m.node(sums).As<ops::ConvInteger>()) op.conv = {conv->window, conv->group};
    if (const absl::Status status = CheckProduct(op, m[codes], m.constant(weights)); !status.ok())
      return Refuse(status.message());
    return b.Add(op, m[codes], nullptr, m[weights], m[zero], m[zeros]);
  };
  return {"select-code-product", "So are ConvInteger and MatMulInteger, if their sums become floats.",
          Op<ops::Cast>(sums), select};
}

// The window of a mean, if it divides by the same number everywhere.
std::optional<ops::Windowing> WindowOfMean(const Node& pool, const Dims& image) {
  if (const auto* op = pool.As<ops::AveragePool>()) {
    const auto is_zero = [](int64_t pad) { return pad == 0; };
    const bool is_plain = !op->ceil_mode && !op->window.pads_to_same();
    for (int axis = 0; axis < op->window.rank(); ++axis) {
      if (image[axis + 2].AtLeast(op->window.extent(axis)) != Answer::kYes) return std::nullopt;
    }
    return is_plain && (op->count_include_pad || std::ranges::all_of(op->window.pads, is_zero))
               ? std::optional(op->window)
               : std::nullopt;
  }
  const std::optional<Sizes> spatial = ToSizes(ops::Spatial(image));
  if (!spatial) return std::nullopt;
  ops::Windowing window{.kernel_shape = *spatial};
  window.FillDefaults(static_cast<int>(spatial->size()));
  return window;
}

Rule SelectMeanOfCodes() {
  const Pattern codes = ComputedCodes(), x = Dequantized(codes), pool = Op<ops::AveragePool, ops::GlobalAveragePool>(x);
  const auto select = [=](const Match& m, Builder& b) -> Rewrite {
    constexpr int64_t kMostTaps = 256;
    const Dims& image = m.type(codes).dims();
    if (image.size() < 3 || !image[1].is_static() || image[1] == 1) return Refuse("its channels are unknown, or one");
    const std::optional<ops::Windowing> window = WindowOfMean(m.root(), image);
    const int64_t taps = window ? CountElements(window->kernel_shape).value_or(0) : 0;
    if (taps == 0 || taps > kMostTaps) return Refuse("its windows differ in size, or are large");
    Sizes sizes = {image[1].value(), 1};
    sizes.insert(sizes.end(), window->kernel_shape.begin(), window->kernel_shape.end());
    const Tensor ones = Tensor::Splat(Tensor::Scalar(DType::kInt8, 1), sizes);
    CodeProduct op{.conv = ops::Conv{*window, sizes[0]}};
    if (const absl::Status status = CheckProduct(op, m[codes], ones); !status.ok()) return Refuse(status.message());
    op.rescaling.Multiply({LinearCode::Of(m.node(x))->scale});
    op.rescaling.Divide({static_cast<float>(taps)});
    return b.Add(op, m[codes], nullptr, b.Constant(ones), m.node(x).operand(2));
  };
  return {"pool-codes", "A mean of codes is a depthwise convolution by ones.", pool, select};
}

// Whether each element of the result is one of operand 0, or 0.
bool OnlyPicks(const Node& node) {
  if (const auto* pool = node.As<ops::MaxPool>()) {
    // No window may hold padding alone.
    for (size_t i = 0; i < pool->window.pads.size(); ++i) {
      const size_t axis = i % pool->window.rank();
      if (pool->window.pads[i] >= pool->window.kernel_shape[axis]) return false;
    }
    const auto has_gaps = [](int64_t dilation) { return dilation != 1; };
    return node.num_results() == 1 && pool->window.rank() <= 2 &&
           std::ranges::none_of(pool->window.dilations, has_gaps);
  }
  const Value* fill = node.Is<ops::Pad>() ? node.operand(2) : nullptr;
  return !fill || (fill->constant() && fill->constant()->UniformValue() == 0);
}

Rule MoveCodes() {
  const Pattern codes = ComputedCodes(), x = Dequantized(codes);
  const Pattern moved = Op<ops::Reshape, ops::Flatten, ops::Squeeze, ops::Unsqueeze, ops::Transpose, ops::Slice,
                           ops::Gather, ops::DepthToSpace, ops::SpaceToDepth, ops::Pad, ops::MaxPool>(x);
  const auto move = [=](const Match& m, Builder& b) -> Rewrite {
    if (!OnlyPicks(m.root())) return Refuse("it makes values that no code stands for");
    Values operands = m.root().CopyOperands(m.root().Is<ops::Pad>() ? 3 : 0);
    operands[0] = m[codes];
    if (m.root().Is<ops::Pad>())
      operands[2] = b.ScalarLike(m[codes], static_cast<double>(LinearCode::Of(m.node(x))->zero));
    return b.Add(ops::DequantizeLinear{}, b.Add(m.root().op(), operands), m.node(x).operand(1), m.node(x).operand(2));
  };
  return {"move-codes", "What only picks or moves elements does so before they are dequantized.", moved, move};
}

Rule JoinCodes() {
  const Pattern joined = Op<ops::Concat>().UsedOnce();
  const Pattern coded = Op<ops::QuantizeLinear>(joined).Where(HasLinearCode, "have one constant scale");
  const auto join = [=](const Match& m, Builder& b) -> Rewrite {
    Values parts = m.node(joined).CopyOperands();
    if (std::ranges::none_of(parts, [](const Value* part) { return part->ProducedBy<ops::DequantizeLinear>(); }))
      return Refuse("no part has been codes");
    for (Value*& part : parts) part = b.Add(m.root().op(), part, m.root().operand(1), m.root().operand(2));
    return b.Add(m.node(joined).op(), parts);
  };
  return {"move-codes", "The parts of a Concat are quantized before they are joined.", coded, join};
}

Rule KeepCodes() {
  const Pattern codes = Any(), x = Dequantized(codes), again = Op<ops::QuantizeLinear>(x);
  const auto keep = [=](const Match& m, Builder& /*b*/) -> Rewrite {
    const LinearCode code = *LinearCode::Of(m.node(x));
    const bool is_same = m.type(again).dtype == m.type(codes).dtype && LinearCode::Of(m.root()) == code;
    return is_same && std::isfinite(code.scale * UINT8_MAX) ? m[codes] : Refuse("it gives other codes");
  };
  return {"keep-codes", "Codes that are dequantized and quantized alike stay as they are.", again, keep};
}

}  // namespace

Pass SelectCodesPass() {
  return RewritePass("select-codes", "Has the layers of a quantized model compute on its 8-bit codes.",
                     {SelectDequantizedLayer(), SelectQLinearLayer(), SelectIntegerLayer(), SelectMeanOfCodes(),
                      MoveCodes(), JoinCodes(), KeepCodes()});
}

}  // namespace graphopt::onednn
