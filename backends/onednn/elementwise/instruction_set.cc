#include "backends/onednn/elementwise/instruction_set.h"

#include "oneapi/dnnl/dnnl.h"

namespace graphopt::onednn {

InstructionSet BestInstructionSet() {
#ifdef __x86_64__
  // The bits of a set include those of all that it extends.
  const auto has = [](unsigned set) { return (dnnl_get_effective_cpu_isa() & set) == set; };
  if (has(dnnl_cpu_isa_avx512_core)) return InstructionSet::kAvx512;
  if (has(dnnl_cpu_isa_avx2) && __builtin_cpu_supports("fma") && __builtin_cpu_supports("f16c"))
    return InstructionSet::kAvx2;
#endif
  return InstructionSet::kPortable;
}

}  // namespace graphopt::onednn
