// What can be asked of values and nodes.
#include <algorithm>

#include "graphopt/ir/graph.h"
#include "graphopt/ir/ops/core.h"
#include "ir/ops/common/axes.h"

namespace graphopt {

int Use::index() const { return static_cast<int>(this - user_->uses_.data()); }

Value* Value::captured() const {
  const Node* parent = graph_->parent();
  if (producer_ || !parent) return nullptr;
  const int64_t position = index_ - (std::ssize(graph_->inputs()) - std::ssize(parent->captures()));
  return position >= 0 ? parent->captures()[position] : nullptr;
}

const Tensor* Value::constant() const {
  if (const auto* constant = ProducedBy<ops::Constant>()) return &constant->value;
  const Value* outer = captured();
  return outer ? outer->constant() : nullptr;
}

void Origin::Absorb(const Origin& other) {
  for (const std::string& source : other.sources) {
    if (sources.size() < kMaxSources && std::ranges::find(sources, source) == sources.end()) sources.push_back(source);
  }
}

Values Node::CopyOperands(int least) const {
  Values copy(operands().begin(), operands().end());
  copy.resize(std::max(num_operands(), least));
  return copy;
}

Values Node::results() const {
  Values values(results_.size());
  for (int i = 0; i < num_results(); ++i) values[i] = result(i);
  return values;
}

bool Node::is_used() const {
  return std::ranges::any_of(results_, [](const Value& value) { return value.num_uses() > 0; });
}

std::string Node::Describe() const {
  // The op's name may come from a file, too.
  const std::string quoted_op = Quoted(op_.domain().empty() ? op_.name() : absl::StrCat(op_.domain(), ".", op_.name()));
  std::string text = quoted_op.substr(1, quoted_op.size() - 2);
  if (!origin_.name.empty()) return absl::StrCat(text, " ", Quoted(origin_.name));
  if (!results_.empty() && !results_[0].name().empty()) return absl::StrCat(text, " -> ", Quoted(results_[0].name()));
  return text;
}

bool Node::IsDeterministic() const {
  return !op_.Has(kNondeterministic) && std::ranges::all_of(bodies_, [](const std::unique_ptr<Graph>& body) {
    return std::ranges::all_of(body->nodes(), &Node::IsDeterministic);
  });
}

void Walk(const Graph& graph, absl::FunctionRef<void(const Node&)> visit) {
  for (const Node& node : graph.nodes()) {
    visit(node);
    for (int i = 0; i < node.num_bodies(); ++i) Walk(node.body(i), visit);
  }
}

std::optional<Sizes> KnownInts(const Value* value) {
  if (!value || !IsInteger(value->type().dtype)) return std::nullopt;
  if (const Tensor* constant = value->constant()) return constant->ToInts();
  return value->type().contents ? ToSizes(*value->type().contents) : std::nullopt;
}

std::optional<Sizes> KnownAxes(const Value* value, int rank) {
  std::optional<Sizes> axes = KnownInts(value);
  if (!axes) return std::nullopt;
  absl::StatusOr<Sizes> normal = NormalizeAxes(*std::move(axes), rank);
  return normal.ok() ? std::optional(*std::move(normal)) : std::nullopt;
}

}  // namespace graphopt
