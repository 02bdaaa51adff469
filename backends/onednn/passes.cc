#include "backends/onednn/passes.h"

#include "backends/onednn/elementwise/elementwise.h"
#include "backends/onednn/quantization.h"
#include "backends/onednn/selection_rules.h"
#include "backends/onednn/widen.h"
#include "lowering/cluster.h"

namespace graphopt::onednn {

Pipeline SymbolicPasses() { return {{{DequantizeWeightsPass(), WidenFloatsPass()}}}; }

Pipeline SelectionPasses() {
  Pass select =
      RewritePass("select-kernels", "Turns convolutions and matrix products into fused ops.", SelectionRules());
  select.is_required = true;
  return {{{
      select,
      RewritePass("fuse-epilogues", "Moves what follows a convolution, a product or a lookup into its kernel.",
                  FusionRules()),
      RewritePass("choose-algorithms", "Picks the fastest kernel for each convolution and product.", AlgorithmRules()),
      ClusterPass(CanJoinCluster),
  }}};
}

}  // namespace graphopt::onednn
