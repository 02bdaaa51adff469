#include "graphopt/ir/op_registry.h"

#include <algorithm>

namespace graphopt {
namespace {

// The definition of an op from closures.
struct ClosureDef : OpDef, std::enable_shared_from_this<ClosureDef> {
  explicit ClosureDef(std::unique_ptr<const OpClosures> op);

  std::unique_ptr<const OpClosures> closures;
};

// What stands for the struct of such an op.
struct ClosureOp {
  std::shared_ptr<const ClosureDef> def;
  Attributes attributes;
};

template <auto kClosure, typename... Arguments>
auto Forward(const void* erased, Arguments... arguments) {
  const auto& op = *static_cast<const ClosureOp*>(erased);
  return ((*op.def->closures).*kClosure)(op.attributes, arguments...);
}

OpInfo InfoOf(const OpClosures& op) { return {op.name, op.required_operands, op.traits, op.domain, {}, op.version}; }

ClosureDef::ClosureDef(std::unique_ptr<const OpClosures> op)
    : OpDef{InfoOf(*op), {InfoOf(*op), "closures"}}, closures(std::move(op)) {
  copy = [](const OpDef& def, const void* erased) -> std::shared_ptr<void> {
    if (erased) return std::make_shared<ClosureOp>(*static_cast<const ClosureOp*>(erased));
    return std::make_shared<ClosureOp>(ClosureOp{static_cast<const ClosureDef&>(def).shared_from_this()});
  };
  fields = [](void* erased, FieldVisitor& f) { f.Rest(static_cast<ClosureOp*>(erased)->attributes); };
  if (closures->infer) infer = Forward<&OpClosures::infer, InferContext&>;
  if (closures->evaluate) evaluate = Forward<&OpClosures::evaluate, EvalContext&>;
  if (closures->verify) verify = Forward<&OpClosures::verify, const Node&>;
  if (closures->decompose) decompose = Forward<&OpClosures::decompose, const Node&, Builder&>;
  if (closures->cost) cost = Forward<&OpClosures::cost, CostContext&>;
}

}  // namespace

void OpRegistry::Register(OpClosures op) {
  Add(std::make_shared<ClosureDef>(std::make_unique<const OpClosures>(std::move(op))));
}

void OpRegistry::Add(std::shared_ptr<const OpDef> def) {
  const std::pair key(def->info.domain, def->info.name);
  defs_[key].push_back(std::move(def));
}

absl::StatusOr<Operator> OpRegistry::Make(std::string_view domain, std::string_view name, const Attributes& attributes,
                                          int version) const {
  absl::Status failure;
  for (const OpDef* def : Find(domain, name, version)) {
    Attributes rest = attributes;
    absl::StatusOr<Operator> op = Operator::FromAttributes(*def, rest);
    if (op.ok() && rest.empty()) return op;
    failure.Update(op.ok() ? Invalid("it has no attribute ", Quoted(rest.front().name)) : op.status());
  }
  if (failure.ok()) return Unsupported("there is no op ", Quoted(name), " in the domain ", Quoted(domain));
  return WithContext(Quoted(name), failure);
}

std::vector<const OpDef*> OpRegistry::Find(std::string_view domain, std::string_view name,
                                           std::optional<int> version) const {
  std::vector<const OpDef*> found;
  const auto named = defs_.find({domain, name});
  if (named == defs_.end()) return found;
  for (const std::shared_ptr<const OpDef>& def : named->second) {
    if (version) {
      const int newest = found.empty() ? 0 : found.front()->info.version;
      // Some files import a domain at version 0.
      if (def->info.version > std::max(*version, 1) || def->info.version < newest) continue;
      if (def->info.version > newest) found.clear();
    }
    found.push_back(def.get());
  }
  return found;
}

std::vector<const OpDef*> OpRegistry::All() const {
  std::vector<const OpDef*> all;
  for (const auto& [name, defs] : defs_) {
    for (const std::shared_ptr<const OpDef>& def : defs) all.push_back(def.get());
  }
  return all;
}

}  // namespace graphopt
