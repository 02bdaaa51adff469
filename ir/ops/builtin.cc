// Gathers the families of ops into the registry that import starts from.
#include "graphopt/ir/op_registry.h"

namespace graphopt {
namespace ops {
#define GRAPHOPT_OP_FAMILY(Family) void Register##Family##Ops(OpRegistry& registry);
#include "ir/ops/families.def"
}  // namespace ops

const OpRegistry& OpRegistry::Builtin() {
  static const OpRegistry kBuiltin = [] {
    OpRegistry registry;
#define GRAPHOPT_OP_FAMILY(Family) ops::Register##Family##Ops(registry);
#include "ir/ops/families.def"
    return registry;
  }();
  return kBuiltin;
}

}  // namespace graphopt
