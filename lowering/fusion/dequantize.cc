// What becomes of constants that a DequantizeLinear reads. Those of products and lookups stay codes.
#include <algorithm>

#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/quantization.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/lowering/backend_passes.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/quantization/blocks.h"
#include "ir/types/spill.h"
#include "lowering/fusion/fused_ops.h"
#include "passes/rewrite/folding.h"

namespace graphopt {
namespace {

// Fewer weights stay in the cache as floats too.
constexpr int64_t kFewestPacked = int64_t{16} << 10U;

Pattern CodedMatrix() {
  const auto is_large = [](const Value& value) {
    const DType dtype = value.type().dtype;
    return value.type().rank() == 2 && value.constant()->num_elements() >= kFewestPacked && IsInteger(dtype) &&
           BitWidth(dtype) <= 8;
  };
  return Op<ops::DequantizeLinear>(Const().Where(is_large, "be a large matrix of codes"), Const(), Const().OrAbsent());
}

// The matrix that such a node gives, as rows along one of its axes.
class CodedRows {
 public:
  CodedRows(const Node& node, int64_t depth_axis)
      : node_(&node),
        op_(*node.As<ops::DequantizeLinear>()),
        depth_axis_(depth_axis),
        codes_(*node.operand(0)->constant()),
        is_uniform_(node.operand(1)->constant()->num_elements() == 1) {
    // A scale for a whole row is repeated for blocks of this size.
    constexpr int64_t kLongBlock = 128;
    format_ = {codes_.size(depth_axis), BitWidth(codes_.dtype()), has_blocks() ? op_.block_size : kLongBlock};
  }

  const ops::BlockFormat& format() const { return format_; }
  absl::Status Check() const {
    if (!is_uniform_ && (op_.axis == depth_axis_) != has_blocks()) return Unsupported("its scales run across its rows");
    return format_.Check();
  }

  // The operands of UnpackBlocks.
  Values Pack(Builder& b) const {
    const int64_t rows = codes_.size(1 - depth_axis_), blocks = format_.blocks();
    const Tensor& given_scales = *node_->operand(1)->constant();
    const Tensor* given_zeros = node_->operand(2) ? node_->operand(2)->constant() : nullptr;
    given_scales.Secure();
    const std::vector<double> given = given_scales.ToDoubles();
    ReleasePages(given_scales);
    std::vector<double> scales(rows * blocks);
    Tensor zeros(DType::kUint8, {rows, format_.zero_bytes()});
    bool are_usual = true;
    for (int64_t i = 0; i < rows * blocks; ++i) {
      const int64_t row = i / blocks, block = i % blocks;
      const int64_t at = is_uniform_ ? 0 : (!has_blocks() ? row : (depth_axis_ == 1 ? i : block * rows + row));
      const int zero = static_cast<int>(given_zeros ? given_zeros->IntAt(at) : 0) + lift();
      scales[i] = given[at];
      format_.SetCode(&zeros.mutable_values<uint8_t>()[row * format_.zero_bytes()], block, zero);
      are_usual &= zero == format_.usual_zero();
    }
    return {b.Constant(Spill(PackedCodes(rows))),
            b.Constant(Spill(Tensor::FromDoubles(node_->result()->type().dtype, {rows, blocks}, scales))),
            are_usual ? nullptr : b.Constant(zeros)};
  }

 private:
  bool has_blocks() const { return !is_uniform_ && op_.block_size > 0; }
  // Makes signed codes unsigned.
  int lift() const { return IsUnsigned(codes_.dtype()) ? 0 : format_.usual_zero(); }

  // Codes are gathered into words, one for each row that is under way, so that few writes are scattered.
  Tensor PackedCodes(int64_t rows) const {
    const int64_t width = codes_.size(1), depth = format_.depth, bits = format_.bits, in_word = 32 / bits;
    const int64_t row_words = format_.code_bytes() / 4;
    const bool lies_by_rows = depth_axis_ == 1;
    Tensor packed(DType::kUint8, {rows, format_.code_bytes()});
    auto* const to = static_cast<uint32_t*>(packed.mutable_data());
    std::vector<uint32_t> words(lies_by_rows ? 1 : rows);
    int64_t outer = 0, inner = 0;
    codes_.ForEachChunk([&, added = lift()](std::string_view chunk) {
      for (const char code : chunk) {
        const int64_t row = lies_by_rows ? outer : inner, place = lies_by_rows ? inner : outer;
        const int64_t within = place & (in_word - 1);
        uint32_t& word = words[lies_by_rows ? 0 : row];
        word |= uint32_t{static_cast<uint8_t>(code + added)} << (within * bits);
        if (within == in_word - 1 || place == depth - 1)
          to[row * row_words + place * bits / 32] = std::exchange(word, 0);
        if (++inner == width) inner = 0, ++outer;
      }
      return true;
    });
    return packed;
  }

  const Node* node_;
  ops::DequantizeLinear op_;
  int64_t depth_axis_;
  Tensor codes_;
  bool is_uniform_;
  ops::BlockFormat format_;
};

Rule PackProductWeights() {
  const Pattern x = Any().Ranked(), coded = CodedMatrix(), weights = Maybe<ops::Transpose>(coded);
  const auto pack = [=](const Match& m, Builder& b) -> Rewrite {
    const auto* gemm = m.root().As<ops::Gemm>();
    const bool is_transposed = m[weights] != m[coded] && m.attrs<ops::Transpose>(weights).perm[0] == 1;
    const CodedRows rows(m.node(coded), is_transposed != (gemm && gemm->trans_b) ? 1 : 0);
    if (const absl::Status status = rows.Check(); !status.ok()) return Refuse(status.message());
    Values operands = rows.Pack(b);
    operands.insert(operands.begin(), gemm && gemm->trans_a ? b.Add(ops::Transpose{}, m[x]) : m[x]);
    Expr y(b, b.Add(ops::BlockMatMul{rows.format()}, std::move(operands)));
    if (gemm && gemm->alpha != 1) y = y * gemm->alpha;
    const Expr addend(b, m.root().operand(2));
    return (addend && gemm->beta != 0 ? y + (gemm->beta == 1 ? addend : addend * gemm->beta) : y).value();
  };
  return {"pack-weights", "A product reads its quantized weights as packed codes.",
          Op<ops::MatMul, ops::Gemm>(x, weights), pack};
}

Rule PackTable() {
  const Pattern coded = CodedMatrix(), indices = Any(), lookup = Op<ops::Gather>(coded, indices);
  const auto pack = [=](const Match& m, Builder& b) -> Rewrite {
    if (m.attrs<ops::Gather>(lookup).axis != 0) return Refuse("it looks up no rows");
    const CodedRows rows(m.node(coded), 1);
    if (const absl::Status status = rows.Check(); !status.ok()) return Refuse(status.message());
    Values operands = rows.Pack(b);
    for (Value*& table : operands) table = table ? b.Add(ops::Gather{}, table, m[indices]) : nullptr;
    return b.Add(ops::UnpackBlocks{rows.format()}, std::move(operands));
  };
  return {"pack-weights", "Only the rows that are looked up in a quantized table are dequantized.", lookup, pack};
}

template <OpStruct... T>
Rule FoldQuantization(std::string description) {
  return {"fold-quantization", std::move(description), Op<T...>(Const(), Const(), Const().OrAbsent()),
          [](const Match& m, Builder& b) -> Rewrite {
            const absl::StatusOr<std::vector<Tensor>> results = Fold(m.root());
            if (!results.ok()) return Refuse(results.status().message());
            return b.Constant(results->front());
          }};
}

}  // namespace

Pass QuantizeWeightsPass() {
  return RewritePass("quantize-weights",
                     "Turns the float weights of a model that was trained for quantization into codes.",
                     {FoldQuantization<ops::QuantizeLinear>("Weights are quantized once for all plans.")});
}

Pass PackWeightsPass() {
  return RewritePass("pack-weights", "Keeps the quantized weights of products and lookups as packed codes.",
                     {PackProductWeights(), PackTable()});
}

// No limit on growth may leave them to be computed in each run.
Pass DequantizeWeightsPass() {
  return Required(RewritePass("dequantize-weights", "Turns quantized weights that float ops read into floats.",
                              {FoldQuantization<ops::QuantizeLinear, ops::DequantizeLinear, ops::UnpackBlocks>(
                                  "A constant is quantized or dequantized once for all plans.")}));
}

}  // namespace graphopt
