#include "graphopt/ir/ops/quantization.h"
#include "graphopt/lowering/backend_passes.h"
#include "passes/rewrite/folding.h"

namespace graphopt {

Pass DequantizeWeightsPass() {
  const Pattern coded = Op<ops::QuantizeLinear, ops::DequantizeLinear>(Const(), Const(), Const().OrAbsent());
  const Rule rule{"fold-quantization", "A constant is quantized or dequantized once for all plans.", coded,
                  [](const Match& m, Builder& b) -> Rewrite {
                    const absl::StatusOr<std::vector<Tensor>> results = Fold(m.root());
                    if (!results.ok()) return Refuse(results.status().message());
                    return b.Constant(results->front());
                  }};
  return RewritePass("dequantize-weights", "Turns quantized weights that float ops read into floats.", {rule});
}

}  // namespace graphopt
