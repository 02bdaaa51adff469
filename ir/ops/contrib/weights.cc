// ONNX Runtime's ops that compute floats from quantized weights.
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/quantization.h"
#include "graphopt/ir/ops/recurrent.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/contrib/definition.h"
#include "ir/ops/quantization/blocks.h"

namespace graphopt::ops {
namespace {

struct MatMulNBits {
  enum Operand : uint8_t { kRows, kCodes, kScales, kZeros, kBias = 5 };
  BlockFormat format;
  int64_t columns = -1;
  int64_t accuracy_level = 0;
  bool weight_prepacked = false;

  void Fields(FieldVisitor& f) {
    f("K", format.depth), f("N", columns), f("bits", format.bits), f("block_size", format.block_size);
    f("accuracy_level", accuracy_level), f("weight_prepacked", weight_prepacked);
  }
  bool IsKnown() const { return format.Check().ok() && columns >= 0 && !weight_prepacked; }

  Exprs Build(const Call& call) const {
    constexpr int64_t kInt8Level = 4, kLongestRoundedBlock = 256;
    const auto rows_of = [&](Expr operand, int64_t length) {
      return operand ? operand.Apply(Reshape{.allowzero = true}, Sizes{columns, length}) : operand;
    };
    const bool has_float_zeros = call[kZeros] && call[kZeros].dtype() != DType::kUint8;
    // The level allows it, and these are the cases in which ONNX Runtime does it.
    const bool rounds = accuracy_level == kInt8Level && format.bits > 2 && !has_float_zeros &&
                        format.block_size <= kLongestRoundedBlock;
    const Expr product =
        call[kRows].Apply(BlockMatMul{format, rounds}, rows_of(call[kCodes], format.code_bytes()),
                          rows_of(call[kScales], format.blocks()),
                          rows_of(call[kZeros], has_float_zeros ? format.blocks() : format.zero_bytes()));
    return {PlusIfPresent(product, call[kBias])};
  }
};

struct GatherBlockQuantized {
  enum Operand : uint8_t { kCodes, kIndices, kScales, kZeros };
  BlockFormat format{.block_size = 128};
  Sizes axes = {0, 1};

  void Fields(FieldVisitor& f) {
    f("gather_axis", axes[0]), f("quantize_axis", axes[1]), f("bits", format.bits), f("block_size", format.block_size);
  }
  bool IsKnown() const { return format.Check().ok(); }

  absl::StatusOr<Expr> Lookup(const Call& call, Expr indices, int64_t axis, int64_t blocked) const {
    const auto pick = [&](Expr table, Expr at) { return table ? table.Apply(Gather{axis}, at) : table; };
    const Expr codes = pick(call[kCodes], indices);
    const Expr blocks = axis == blocked ? indices / static_cast<double>(format.block_size) : indices;
    const Expr scales = pick(call[kScales], blocks), zeros = pick(call[kZeros], blocks);
    if (call[kCodes].dtype() == DType::kUint8) {
      const Dim& bytes = call[kCodes].dims().back();
      if (axis == blocked || blocked != call[kCodes].rank() - 1 || !bytes.is_static())
        return Unsupported("its packed blocks do not lie along a last axis of known length");
      BlockFormat rows = format;
      rows.depth = bytes.value() * 8 / format.bits;
      Sizes pads(2 * (call[kCodes].rank() + call[kIndices].rank() - 1));
      pads.back() = rows.code_bytes() - bytes.value();
      return (pads.back() == 0 ? codes : codes.Apply(Pad{}, pads)).Apply(UnpackBlocks{rows}, scales, zeros);
    }
    if (axis == blocked) {
      const Expr wide = codes.CastTo(scales.dtype());
      return (zeros ? wide - zeros.CastTo(scales.dtype()) : wide) * scales;
    }
    const int64_t moved = blocked < axis ? blocked : blocked + call[kIndices].rank() - 1;
    return codes.Apply(DequantizeLinear{moved, format.block_size}, scales, zeros);
  }

  // An index that is out of range gives zeros.
  absl::StatusOr<Exprs> Build(const Call& call) const {
    const int rank = call[kCodes].rank();
    ABSL_ASSIGN_OR_RETURN(const Sizes gathered, NormalizeAxes({axes[0]}, rank));
    ABSL_ASSIGN_OR_RETURN(const Sizes blocked, NormalizeAxes({axes[1]}, rank));
    const Expr given = call[kIndices].CastTo(DType::kInt64), size = call[kCodes].Shape(gathered).Apply(Squeeze{});
    const Expr place = Select(given < 0, given + size, given), is_within = (place > -1) & (place < size);
    ABSL_ASSIGN_OR_RETURN(const Expr values, Lookup(call, Select(is_within, place, 0), gathered[0], blocked[0]));
    const int64_t first = call[kIndices].rank();
    return Exprs{Select(is_within.Unsqueezed(AxesFrom(first, first + rank - 1 - gathered[0])), values, 0)};
  }
};

struct DynamicQuantizeMatMul {
  static Exprs Build(const Call& call) {
    const Exprs left = call.Several(DynamicQuantizeLinear{}, {call[0]}, 3);
    return {PlusIfPresent(ScaledProduct({left[0], call[1]}, {left[1], call[2]}, {left[2], call[3]}), call[4])};
  }
};

struct MatMulIntegerToFloat {
  static Exprs Build(const Call& call) {
    return {PlusIfPresent(ScaledProduct({call[0], call[1]}, {call[2], call[3]}, {call[4], call[5]}), call[6])};
  }
};

// ONNX Runtime also rounds the input and the state to 8 bits, over ranges that depend on how its threads share the
// batch. Here they stay floats.
struct DynamicQuantizeLSTM : LSTM {
  // They are [directions, inputs, gates], with a scale for each direction or for each of its gates.
  static Expr WeightsOf(Expr codes, Expr scales, Expr zeros) {
    const auto spread = [](Expr x) { return x.CastTo(DType::kFloat32).Unsqueezed(AxesFrom(1, 4 - x.rank())); };
    return ((codes.CastTo(DType::kFloat32) - spread(zeros)) * spread(scales)).Apply(Transpose{{0, 2, 1}});
  }

  Exprs Build(const Call& call) const {
    constexpr int kFirstScale = 8;
    Exprs operands;
    for (int i = 0; i < kFirstScale; ++i) operands.push_back(call[i]);
    for (const int i : {0, 1})
      operands[1 + i] = WeightsOf(call[1 + i], call[kFirstScale + 2 * i], call[kFirstScale + 2 * i + 1]);
    return call.Several(LSTM(*this), operands, call.num_results);
  }
};

}  // namespace

Expr ScaledProduct(const Exprs& codes, const Exprs& scales, const Exprs& zeros) {
  const Expr sums = codes[0].Apply(MatMulInteger{}, codes[1], zeros[0], zeros[1]);
  return (sums.CastTo(DType::kFloat32) * (scales[0].Widened() * scales[1].Widened())).CastTo(scales[0].dtype());
}

std::vector<ContribOp> WeightContribOps() {
  return {Define<MatMulNBits>("MatMulNBits", "rrro-o"), Define<GatherBlockQuantized>("GatherBlockQuantized", "rrro"),
          Define<DynamicQuantizeMatMul>("DynamicQuantizeMatMul", "rrroo"),
          Define<MatMulIntegerToFloat>("MatMulIntegerToFloat", "rrrrooo"),
          Define<DynamicQuantizeLSTM>("DynamicQuantizeLSTM", "rrrooooorrrr", 3)};
}

}  // namespace graphopt::ops
