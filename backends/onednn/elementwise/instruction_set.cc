#include "backends/onednn/elementwise/instruction_set.h"

#include "oneapi/dnnl/dnnl.h"

namespace graphopt::onednn {

namespace {

// The bits of a set include those of all that it extends.
bool HasSet(unsigned set) { return (dnnl_get_effective_cpu_isa() & set) == set; }

}  // namespace

InstructionSet BestInstructionSet() {
#ifdef __x86_64__
  if (HasSet(dnnl_cpu_isa_avx512_core)) return InstructionSet::kAvx512;
  if (HasSet(dnnl_cpu_isa_avx2) && __builtin_cpu_supports("fma") && __builtin_cpu_supports("f16c"))
    return InstructionSet::kAvx2;
#endif
  return InstructionSet::kPortable;
}

NarrowInstructions NarrowInstructionsFor(int64_t lanes) {
  static const NarrowInstructions kForAvx512{HasSet(dnnl_cpu_isa_avx512_core_vnni),
                                             HasSet(dnnl_cpu_isa_avx512_core_bf16),
                                             HasSet(dnnl_cpu_isa_avx512_core_amx)};
  static const NarrowInstructions kForAvx2{.vnni = HasSet(dnnl_cpu_isa_avx2_vnni)};
  return lanes == 16 ? kForAvx512 : (lanes == 8 ? kForAvx2 : NarrowInstructions{});
}

}  // namespace graphopt::onednn
