#include "passes/checking/forks.h"

#include <algorithm>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/elementwise.h"
#include "ir/support/hash_map.h"

namespace graphopt {
namespace {

// The operands that say whether a body runs. Those of a Loop may be absent.
Values Conditions(const Node& node) {
  Values values = {node.operand(0), node.Is<ops::Loop>() ? node.operand(1) : nullptr};
  std::erase(values, nullptr);
  return values;
}

std::optional<int64_t> KnownElement(const Value* value) {
  const std::optional<Dims>& contents = value->type().contents;
  if (!contents || contents->size() != 1 || !contents->front().is_static()) return std::nullopt;
  return contents->front().value();
}

const Value* Outermost(const Value* value) {
  while (value->captured()) value = value->captured();
  return value;
}

// Whether a settled node keeps `body` from running.
bool IsDead(const Graph& body) {
  const Node* owner = body.parent();
  if (!owner) return false;
  if (!IsSettled(*owner)) return IsDead(owner->graph());
  return !owner->Is<ops::If>() || &owner->body(KnownElement(owner->operand(0)) != 0 ? 0 : 1) != &body ||
         IsDead(owner->graph());
}

bool HasSameName(const Fork& a, const Fork& b) { return !a.name.empty() && a.name == b.name; }

bool SharesResult(const Fork& a, const Fork& b) {
  return std::ranges::find_first_of(a.results, b.results) != a.results.end();
}

bool HasSameCondition(const Fork& a, const Fork& b) { return !a.condition.empty() && a.condition == b.condition; }

bool SharesBoth(const Fork& a, const Fork& b) { return SharesResult(a, b) && HasSameCondition(a, b); }

void Force(Graph& graph, Node& node) {
  Builder b(graph, &node);
  if (node.Is<ops::If>()) return graph.SetOperand(node, 0, b.Add(ops::Not{}, node.operand(0)));
  if (Value* count = node.operand(0)) graph.SetOperand(node, 0, b.Add(ops::Max{}, count, b.Int(1)));
  if (Value* go_on = node.operand(1)) graph.SetOperand(node, 1, b.Add(ops::Or{}, go_on, b.Add(ops::Not{}, go_on)));
}

// Counts `place` up in the order of BodyOwners.
void ForceAt(Graph& graph, const std::set<int>& places, int& place) {
  for (Node& node : graph.nodes()) {
    if (node.num_bodies() > 0 && places.contains(place++)) Force(graph, node);
    for (int i = 0; i < node.num_bodies(); ++i) ForceAt(graph.mutable_body(node, i), places, place);
  }
}

}  // namespace

std::vector<const Node*> BodyOwners(const Graph& graph) {
  std::vector<const Node*> owners;
  Walk(graph, [&](const Node& node) {
    if (node.num_bodies() > 0) owners.push_back(&node);
  });
  return owners;
}

bool IsSettled(const Node& node) {
  if (node.Is<ops::If>()) return KnownElement(node.operand(0)).has_value();
  return node.Is<ops::Loop>() &&
         std::ranges::any_of(Conditions(node), [](const Value* value) { return KnownElement(value).value_or(1) <= 0; });
}

std::vector<const Value*> ConditionSources(const Node& node) {
  std::vector<const Value*> sources;
  HashSet<const Value*> seen = {nullptr};
  const auto add = [&](absl::Span<Value* const> values) {
    for (const Value* value : values) {
      if (value && seen.insert(Outermost(value)).second) sources.push_back(Outermost(value));
    }
  };
  add(Conditions(node));
  // The list grows as it is read.
  for (size_t next = 0; next < sources.size();) {
    const Value* value = sources[next++];
    const Node* producer = value->producer() ? value->producer() : value->graph().parent();
    if (!producer) continue;
    const bool reads_sizes = producer->op().name() == "Shape" || producer->op().name() == "Size";
    if (!reads_sizes) add(producer->operands_and_captures());
  }
  return sources;
}

std::vector<const Node*> ComparisonsBehind(const Node& node) {
  const auto is_boolean = [](const Value* value) { return value && value->type().dtype == DType::kBool; };
  std::vector<const Node*> comparisons;
  HashSet<const Node*> seen = {nullptr};
  for (Values pending = Conditions(node); !pending.empty();) {
    const Node* producer = Outermost(pending.back())->producer();
    pending.pop_back();
    if (!seen.insert(producer).second || producer->num_bodies() > 0) continue;
    if (std::ranges::none_of(producer->operands(), is_boolean)) comparisons.push_back(producer);
    std::ranges::copy_if(producer->operands(), std::back_inserter(pending), is_boolean);
  }
  return comparisons;
}

bool Fork::Resembles(const Fork& other) const {
  return is_if == other.is_if && (HasSameName(*this, other) || SharesResult(*this, other));
}

std::vector<Fork> ListForks(const Graph& graph) {
  std::vector<Fork> forks;
  HashMap<const Value*, int> groups;
  int place = -1;
  for (const Node* node : BodyOwners(graph)) {
    ++place;
    if (!node->Is<ops::If, ops::Loop>() || Conditions(*node).empty() || IsSettled(*node) || IsDead(node->graph())) {
      continue;
    }
    const Value* condition = Outermost(Conditions(*node).front());
    Fork& fork = forks.emplace_back(Fork{node->Is<ops::If>(), node->Describe(), node->origin().name});
    for (const Value* result : node->results()) {
      if (!result->name().empty()) fork.results.push_back(result->name());
    }
    fork.condition = condition->name();
    fork.place = place;
    fork.group = fork.is_if ? groups.try_emplace(condition, place).first->second : place;
  }
  return forks;
}

std::vector<std::optional<int>> PairForks(const std::vector<Fork>& forks, const std::vector<Fork>& known) {
  std::vector<std::optional<int>> partners(forks.size());
  std::vector<bool> is_taken(known.size());
  const auto pair_if = [&](absl::FunctionRef<bool(const Fork&, const Fork&)> are_alike) {
    for (size_t i = 0; i < forks.size(); ++i) {
      for (int k = 0; k < std::ssize(known) && !partners[i]; ++k) {
        if (is_taken[k] || forks[i].is_if != known[k].is_if || !are_alike(forks[i], known[k])) continue;
        partners[i] = k;
        is_taken[k] = true;
      }
    }
  };
  for (const auto are_alike : {SharesBoth, SharesResult, HasSameName, HasSameCondition}) pair_if(are_alike);
  // Another tool may have renamed everything.
  if (forks.size() == known.size()) pair_if([](const Fork&, const Fork&) { return true; });
  return partners;
}

std::optional<Model> Forcing::ApplyTo(const Model& model) const {
  if (forced.empty()) return std::nullopt;
  const std::vector<Fork> forks = ListForks(*model.graph);
  const std::vector<std::optional<int>> partners = PairForks(forks, known);
  std::set<int> places;
  for (size_t i = 0; i < forks.size(); ++i) {
    if (partners[i] && forced.contains(*partners[i])) places.insert(forks[i].place);
  }
  if (places.empty()) return std::nullopt;
  Model copy = model.Clone();
  int place = 0;
  ForceAt(*copy.graph, places, place);
  return copy;
}

}  // namespace graphopt
