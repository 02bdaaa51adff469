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

void OpRegistry::Register(const OpDef& def) { defs_[{def.info.domain, def.info.name}].push_back(&def); }

absl::Span<const OpDef* const> OpRegistry::Find(std::string_view domain, std::string_view name) const {
  const auto found = defs_.find({domain, name});
  return found == defs_.end() ? absl::Span<const OpDef* const>() : found->second;
}

std::vector<const OpDef*> OpRegistry::All() const {
  std::vector<const OpDef*> all;
  for (const auto& [name, defs] : defs_) all.insert(all.end(), defs.begin(), defs.end());
  return all;
}

}  // namespace graphopt
