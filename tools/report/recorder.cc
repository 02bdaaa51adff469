#include "tools/report/recorder.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>

#include "absl/strings/str_join.h"
#include "graphopt/ir/ops/core.h"
#include "ir/onnx/export/weight_file.h"
#include "ir/types/numeric.h"
#include "passes/manager/text_diff.h"
#include "tools/cli/output/census.h"

namespace graphopt::report {
namespace {

constexpr int64_t kElementsShown = 12;
// A model whose shapes depend on its data may be planned anew in every run.
constexpr size_t kMostPlans = 64;

// Empty for a tensor that is too large to show.
std::string Elements(const Tensor& tensor) {
  if (tensor.num_elements() > kElementsShown || !IsNumeric(tensor.dtype())) return "";
  const std::string elements = IsFloat(tensor.dtype()) || IsUnsigned(tensor.dtype())
                                   ? absl::StrJoin(tensor.ToDoubles(), ", ")
                                   : absl::StrJoin(tensor.ToInts(), ", ");
  return tensor.rank() == 0 ? elements : absl::StrCat("{", elements, "}");
}

struct AttributeText {
  std::string operator()(int64_t number) const { return absl::StrCat(number); }
  std::string operator()(float number) const { return absl::StrCat(number); }
  std::string operator()(const std::string& text) const { return absl::StrCat("\"", text, "\""); }
  std::string operator()(const SerializedAttribute& /*attribute*/) const { return "..."; }
  std::string operator()(const Tensor& tensor) const {
    return absl::StrCat(tensor.type().ToString(), " ", Elements(tensor));
  }
  template <typename T>
  std::string operator()(const std::vector<T>& list) const {
    const auto shown = absl::MakeConstSpan(list).subspan(0, kElementsShown);
    return absl::StrCat("[", absl::StrJoin(shown, ", "), shown.size() < list.size() ? ", ...]" : "]");
  }
};

std::vector<std::string> Details(const Node& node) {
  if (const auto* constant = node.As<ops::Constant>()) return {Elements(constant->value)};
  std::vector<std::string> lines;
  for (const auto& [name, value] : node.op().attributes()) {
    lines.push_back(absl::StrCat(name, " = ", std::visit(AttributeText{}, value)));
  }
  for (int i = 0; i < node.num_bodies(); ++i) {
    std::vector<std::string> names;
    for (const Node& inner : node.body(i).nodes()) {
      if (!inner.Is<ops::Constant>()) names.push_back(cli::OpName(inner));
    }
    lines.push_back(absl::StrCat(node.op().body_names()[i], " = ", AttributeText{}(names)));
  }
  return lines;
}

std::vector<uint64_t> IdsOf(const Graph& graph) {
  std::vector<uint64_t> ids;
  Walk(graph, [&](const Node& node) { ids.push_back(node.id()); });
  return ids;
}

}  // namespace

int Recorder::Find(const Node& node, Moment now) {
  const auto [entry, is_new] = records_.try_emplace(node.id(), static_cast<int>(recording_.nodes.size()));
  if (!is_new) return entry->second;
  NodeRecord& record = recording_.nodes.emplace_back(NodeRecord{.op = cli::OpName(node),
                                                                .name = node.origin().name,
                                                                .description = node.Describe(),
                                                                .details = Details(node),
                                                                .sources = node.origin().sources,
                                                                .made = now});
  if (node.num_results() > 0) {
    record.type = node.result()->type().ToString();
    if (record.name.empty()) record.name = node.result()->name();
  }
  return entry->second;
}

void Recorder::AdoptCopies(const Graph& graph) {
  // Nodes that are described alike are paired in the order of the graph.
  std::multimap<std::string_view, int> originals;
  for (const uint64_t id : ids_) originals.emplace(recording_.nodes[records_.at(id)].description, records_.at(id));
  Walk(graph, [&](const Node& node) {
    if (records_.contains(node.id())) return;
    const auto [first, last] = originals.equal_range(node.Describe());
    if (first == last) return;
    records_[node.id()] = first->second;
    originals.erase(first);
  });
}

void Recorder::Survey(const Model& model, int pass) {
  std::unordered_set<int> present;
  count_ = 0;
  Walk(*model.graph, [&](const Node& node) {
    const int record = Find(node, {pass});
    // A rewrite may hand a name on to a node that was there before it.
    recording_.nodes[record].description = node.Describe();
    present.insert(record);
    if (!node.Is<ops::Constant>()) ++count_;
  });
  for (const uint64_t id : std::exchange(ids_, IdsOf(*model.graph))) {
    Moment& removed = recording_.nodes[records_.at(id)].removed;
    if (removed.pass == kNone && !present.contains(records_.at(id))) removed.pass = pass;
  }
  text_ = DumpText(model, nullptr);
}

void Recorder::Finish(const Model& model, bool changed) {
  PassRecord& pass = recording_.passes.back();
  pass.changed = changed;
  if (!changed) return;
  const absl::StatusOr<std::string> before = std::move(text_);
  Survey(model, static_cast<int>(recording_.passes.size()) - 1);
  pass.nodes_after = count_;
  // A graph that cannot be printed must not end a command that would succeed without a report.
  pass.diff = before.ok() && text_.ok()
                  ? UnifiedDiff(*before, *text_)
                  : absl::StrCat("The graph cannot be printed: ", (before.ok() ? text_ : before).status().message());
}

void Recorder::AfterStep(std::string_view name, const Model& model) {
  if (!std::exchange(has_input_, true)) {
    Survey(model, kNone);
    recording_.input_nodes = count_;
    return;
  }
  recording_.passes.push_back({std::string(name), "A step outside the pipeline. It is not timed.", 0, count_});
  AdoptCopies(*model.graph);
  Finish(model, /*changed=*/true);
}

void Recorder::OnPlan(const PlanSummary& plan) {
  if (recording_.plans.size() < kMostPlans) recording_.plans.push_back(plan);
}

void Recorder::BeforePass(const Pass& pass, const Model& model) {
  if (IdsOf(*model.graph) != ids_) {
    AdoptCopies(*model.graph);
    Survey(model, kNone);
  }
  if (std::ranges::count(recording_.passes, pass.name, &PassRecord::name) == 0) {
    for (const Rule& rule : pass.rules) recording_.rules.emplace_back(rule.name, rule.description);
  }
  recording_.passes.push_back({pass.name, pass.description, 0, count_, count_});
  start_ = Clock::now();
}

absl::Status Recorder::AfterPass(const Pass& /*pass*/, const Model& model, bool changed) {
  recording_.passes.back().milliseconds = std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  Finish(model, changed);
  return absl::OkStatus();
}

void Recorder::OnRewrite(const RewriteEvent& event) {
  const Clock::time_point entered = Clock::now();
  const Moment now{static_cast<int>(recording_.passes.size()) - 1, static_cast<int>(recording_.rewrites.size())};
  RewriteRecord& rewrite = recording_.rewrites.emplace_back(RewriteRecord{std::string(event.rule), now.pass});
  for (const Node* node : event.added) Find(*node, now);

  std::unordered_map<const Value*, int> places;
  const auto place = [&](const Value* value) {
    const auto [entry, is_new] = places.try_emplace(value, static_cast<int>(rewrite.values.size()));
    if (!is_new) return entry->second;
    const Value* source = value;
    while (source->captured()) source = source->captured();
    const int producer = source->producer() ? Find(*source->producer(), {now.pass}) : kNone;
    rewrite.values.push_back({source->name(), value->type().ToString(), producer});
    return entry->second;
  };
  const auto with_edges = [&](const Node& node) {
    RewriteRecord::Node record{Find(node, {now.pass})};
    for (const Value* operand : node.operands_and_captures()) {
      if (operand) record.operands.push_back(place(operand));
    }
    for (const Value* result : node.results()) record.results.push_back(place(result));
    return record;
  };
  for (const Node* node : std::views::reverse(event.removed)) {
    rewrite.removed.push_back(with_edges(*node));
    recording_.nodes[rewrite.removed.back().node].removed = now;
  }
  for (const Node* node : event.added) rewrite.added.push_back(with_edges(*node));
  for (const auto& [old_value, new_value] : event.replacements) {
    const int old_place = place(old_value);
    rewrite.replacements.emplace_back(old_place, place(new_value));
  }
  recording_.passes.back().changed = true;
  start_ += Clock::now() - entered;
}

}  // namespace graphopt::report
