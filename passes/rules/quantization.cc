// Rules about codes. They never take a pair from around an op, where runtimes look for it.
#include "graphopt/ir/ops/quantization.h"

#include <algorithm>
#include <cmath>

#include "graphopt/passes/rule.h"

namespace graphopt {
namespace {

// For these, (code * scale) / scale rounds to the code.
bool AreOrdinaryScales(const Tensor& scales) {
  constexpr double kLimit = 0x1p100;
  return scales.dtype() == DType::kFloat32 &&
         std::ranges::all_of(scales.ToDoubles(), [](double scale) { return scale > 1 / kLimit && scale < kLimit; });
}

Rule CancelRequantization() {
  const Pattern codes = Any(), floats = Op<ops::DequantizeLinear>(codes, Const(), Const().OrAbsent());
  const Pattern again = Op<ops::QuantizeLinear>(floats, Const(), Const().OrAbsent());
  return {"cancel-requantization", "Codes that are dequantized and quantized alike are what they were.", again,
          [=](const Match& m, Builder&) -> Rewrite {
            const DType dtype = m.type(codes).dtype;
            if (dtype != m.type(again).dtype || !IsInteger(dtype) || m.type(floats).dtype != DType::kFloat32)
              return Refuse("they are not integers of one type, with float32 between them");
            const auto [first, second] =
                std::pair(m.attrs<ops::DequantizeLinear>(floats), m.attrs<ops::QuantizeLinear>(again));
            const Tensor& scales = *m.node(floats).operand(1)->constant();
            if (!AreOrdinaryScales(scales) ||
                (second.precision != DType::kUndefined && second.precision != DType::kFloat32))
              return Refuse("the scale may lose a code");
            const auto zeros_of = [&](const Node& node) {
              return node.operand(2) ? node.operand(2)->constant()->ToInts() : Sizes(scales.num_elements());
            };
            const bool has_same_axes =
                scales.num_elements() == 1 || (first.axis == second.axis && first.block_size == second.block_size);
            if (!has_same_axes || scales != *m.root().operand(1)->constant() ||
                zeros_of(m.node(floats)) != zeros_of(m.root()))
              return Refuse("their scales or zero points differ");
            return m[codes];
          }};
}

}  // namespace

Rules QuantizationRules() { return {CancelRequantization()}; }

}  // namespace graphopt
