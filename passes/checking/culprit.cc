#include "passes/checking/culprit.h"

#include <algorithm>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/core.h"
#include "passes/manager/excerpt.h"

namespace graphopt {
namespace {

constexpr size_t kMaxReproducerNodes = 10;

// The least count that `fails`, given that `good` does not and `bad` does.
absl::StatusOr<int64_t> FirstFailing(int64_t good, int64_t bad,
                                     absl::FunctionRef<absl::StatusOr<bool>(int64_t)> fails) {
  while (bad - good > 1) {
    const int64_t middle = good + (bad - good) / 2;
    ABSL_ASSIGN_OR_RETURN(const bool failed, fails(middle));
    (failed ? bad : good) = middle;
  }
  return bad;
}

Values UsedResults(const Node& node) {
  Values results = node.results();
  std::erase_if(results, [](const Value* result) { return result->num_uses() == 0; });
  return results;
}

// The nodes that `values` depend on, nearest first, as far as they compute the same results each time.
std::vector<const Node*> NearestNodes(const Values& values, size_t count) {
  std::vector<const Node*> nodes;
  const auto add = [&](const Value* value) {
    if (!value || !value->producer() || value->constant() || nodes.size() == count) return;
    if (!CanEvaluate(*value->producer()) || value->producer()->op().Has(kNondeterministic)) return;
    if (std::ranges::count(nodes, value->producer()) == 0) nodes.push_back(value->producer());
  };
  std::ranges::for_each(values, add);
  // The list grows as it is read.
  for (size_t next = 0; next < nodes.size();) std::ranges::for_each(nodes[next++]->operands_and_captures(), add);
  return nodes;
}

// What `values` of a main graph hold when it runs on `inputs`, as it does in `baseline` if there is one.
absl::StatusOr<std::vector<Datum>> InterpretValues(const Values& values, absl::Span<const Datum> inputs,
                                                   const Baseline* baseline = nullptr) {
  if (values.empty()) return std::vector<Datum>();
  NodeSet all;
  for (const Node& node : values.front()->graph().nodes()) all.insert(&node);
  ABSL_ASSIGN_OR_RETURN(Excerpt excerpt, MakeExcerpt(values, all, kLatestOpset));
  std::vector<Datum> needed;
  for (const Value* source : excerpt.sources) needed.push_back(inputs[source->index()]);
  if (baseline) {
    ABSL_ASSIGN_OR_RETURN(excerpt.model, baseline->Pin(excerpt.model, needed));
  }
  return Interpret(*excerpt.model.graph, needed);
}

// Starts from `nodes` and takes in more of what `outputs` depend on until the excerpt `fails`. If none does, the result
// is the first.
absl::StatusOr<Reproducer> Reproduce(const Values& outputs, NodeSet nodes, int opset, absl::Span<const Datum> inputs,
                                     absl::FunctionRef<bool(const Reproducer&)> fails,
                                     const Baseline* baseline = nullptr) {
  const std::vector<const Node*> nearest = NearestNodes(outputs, kMaxReproducerNodes);
  // One run of the model gives the inputs of every candidate.
  Values values;
  std::vector<Excerpt> candidates;
  for (size_t next = 0; next <= nearest.size(); ++next) {
    if (next > 0 && (nodes.size() >= kMaxReproducerNodes || !nodes.insert(nearest[next - 1]).second)) continue;
    ABSL_ASSIGN_OR_RETURN(candidates.emplace_back(), MakeExcerpt(outputs, nodes, opset));
    values.insert(values.end(), candidates.back().sources.begin(), candidates.back().sources.end());
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> data, InterpretValues(values, inputs, baseline));
  std::optional<Reproducer> first;
  auto next_datum = data.begin();
  for (Excerpt& candidate : candidates) {
    Reproducer reproducer{std::move(candidate.model), {next_datum, next_datum + std::ssize(candidate.sources)}};
    next_datum += std::ssize(candidate.sources);
    if (baseline) {
      ABSL_ASSIGN_OR_RETURN(reproducer.model, baseline->Pin(reproducer.model, reproducer.inputs));
    }
    ABSL_ASSIGN_OR_RETURN(reproducer.outputs, Interpret(*reproducer.model.graph, reproducer.inputs));
    reproducer.reproduces = fails(reproducer);
    if (reproducer.reproduces) return reproducer;
    if (!first) first = std::move(reproducer);
  }
  return *std::move(first);
}

class RewriteSearch final : public PassObserver {
 public:
  RewriteSearch(const Model& model, const Baseline& baseline, const Pipeline& pipeline, PassOptions options)
      : model_(&model), baseline_(&baseline), pipeline_(&pipeline), options_(std::move(options)) {}

  absl::StatusOr<std::optional<Culprit>> Run() {
    ABSL_ASSIGN_OR_RETURN(const int64_t total, Try(options_.max_rewrites));
    if (culprit_.mismatch.empty()) return std::nullopt;
    options_.observers.clear();
    const auto fails = [&](int64_t count) -> absl::StatusOr<bool> {
      ABSL_RETURN_IF_ERROR(Try(count).status());
      return !culprit_.mismatch.empty();
    };
    ABSL_ASSIGN_OR_RETURN(suspect_, FirstFailing(-1, total, fails));
    options_.observers = {this};
    ABSL_RETURN_IF_ERROR(Try(suspect_).status());
    ABSL_RETURN_IF_ERROR(status_);
    return std::move(culprit_);
  }

  void BeforePass(const Pass& pass, const Model& /*model*/) override { pass_ = &pass; }

  // With no rewrite to blame, each pass is checked.
  absl::Status AfterPass(const Pass& pass, const Model& model, bool changed) override {
    if (suspect_ == 0 && changed && culprit_.pass.empty() && !baseline_->Mismatch(model).empty()) {
      culprit_.pass = pass.name;
    }
    return absl::OkStatus();
  }

  void OnRewrite(const RewriteEvent& event) override {
    if (event.number == suspect_) status_ = Describe(event);
  }

 private:
  // Returns the number of rewrites that were made.
  absl::StatusOr<int64_t> Try(int64_t max_rewrites) {
    Model model = model_->Clone();
    PassOptions options = options_;
    options.max_rewrites = max_rewrites;
    PassManager manager(model, options);
    ABSL_RETURN_IF_ERROR(manager.Run(*pipeline_));
    culprit_.mismatch = baseline_->Mismatch(model);
    return manager.num_rewrites();
  }

  absl::Status Describe(const RewriteEvent& event) {
    culprit_ = {.pass = pass_->name, .rule = std::string(event.rule), .number = event.number};
    Values old_values;
    Values new_values;
    for (const auto& [old_value, new_value] : event.replacements) {
      old_values.push_back(old_value);
      new_values.push_back(new_value);
      if (culprit_.node.empty() && old_value->producer()) culprit_.node = old_value->producer()->Describe();
    }
    NodeSet removed(event.removed.begin(), event.removed.end());
    std::erase_if(removed, [](const Node* node) { return node->Is<ops::Constant>(); });
    ABSL_ASSIGN_OR_RETURN(Excerpt before, MakeExcerpt(old_values, removed, model_->opset));
    ABSL_ASSIGN_OR_RETURN(Excerpt after,
                          MakeExcerpt(new_values, {event.added.begin(), event.added.end()}, model_->opset));
    culprit_.before = std::move(before.model);
    culprit_.after = std::move(after.model);

    // The values in a body exist only while its node runs, so that node is what gets reproduced.
    for (const Node* owner = event.graph.parent(); owner; owner = owner->graph().parent()) {
      old_values = UsedResults(*owner);
      removed = {owner};
    }
    if (removed.size() > kMaxReproducerNodes) removed = {old_values.front()->producer()};
    const auto fails = [&](const Reproducer& reproducer) { return Fails(reproducer); };
    ABSL_ASSIGN_OR_RETURN(culprit_.reproducer,
                          Reproduce(old_values, removed, model_->opset, baseline_->inputs(), fails, baseline_));
    return absl::OkStatus();
  }

  bool Fails(const Reproducer& reproducer) const {
    const absl::StatusOr<Baseline> baseline = Baseline::Record(reproducer.model, reproducer.inputs);
    Model model = reproducer.model.Clone();
    PassOptions options = options_;
    options.observers.clear();
    return baseline.ok() && (!PassManager(model, options).Run(*pipeline_).ok() || !baseline->Mismatch(model).empty());
  }

  const Model* model_;
  const Baseline* baseline_;
  const Pipeline* pipeline_;
  PassOptions options_;
  int64_t suspect_ = 0;
  const Pass* pass_ = nullptr;
  Culprit culprit_;
  absl::Status status_;
};

class NodeSearch {
 public:
  NodeSearch(const Model& model, absl::Span<const Datum> inputs, const Engine& engine)
      : model_(model.Clone()), inputs_(inputs), engine_(&engine), precision_(PrecisionOf(*model.graph)) {
    for (Node& node : model_.graph->nodes()) {
      if (node.is_used() && !node.Is<ops::Constant>()) nodes_.push_back(&node);
    }
  }

  absl::StatusOr<std::optional<Culprit>> Run() {
    const auto fails = [&](int64_t count) -> absl::StatusOr<bool> {
      ABSL_ASSIGN_OR_RETURN(const std::string mismatch, TryFirst(count));
      return !mismatch.empty();
    };
    for (int64_t good = 0;;) {
      ABSL_ASSIGN_OR_RETURN(const bool failed, fails(std::ssize(nodes_)));
      if (!failed) return std::nullopt;
      ABSL_ASSIGN_OR_RETURN(const int64_t count, FirstFailing(good, std::ssize(nodes_), fails));
      ABSL_ASSIGN_OR_RETURN(const bool is_tie, IsTie(*nodes_[count - 1]));
      if (!is_tie || count == good) return Describe(count);
      // A tie that fell the other way is no fault. The search goes on from the results of the reference.
      ABSL_RETURN_IF_ERROR(Settle(*nodes_[count - 1]));
      good = count;
    }
  }

 private:
  absl::StatusOr<std::string> Mismatch(const Model& model, absl::Span<const Datum> inputs) const {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> expected, Interpret(*model.graph, inputs));
    if (expected.empty()) return "";
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> actual, (*engine_)(model, inputs));
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string mismatch = CompareAtScale(actual[i], expected[i], precision_).mismatch;
      if (!mismatch.empty()) return absl::StrCat("value ", Quoted(model.graph->output_names()[i]), ": ", mismatch);
    }
    return "";
  }

  // Compares what the first `count` nodes hand on to the rest.
  absl::StatusOr<std::string> TryFirst(int64_t count) const {
    const NodeSet first(nodes_.begin(), nodes_.begin() + count);
    Values handed_on;
    for (const Node* node : absl::MakeSpan(nodes_).first(count)) {
      for (Value* result : node->results()) {
        const auto is_outside = [&](const Use& use) { return !first.contains(&use.user()); };
        if (std::ranges::any_of(result->uses(), is_outside)) handed_on.push_back(result);
      }
    }
    ABSL_ASSIGN_OR_RETURN(const Excerpt excerpt, MakeExcerpt(handed_on, first, model_.opset));
    std::vector<Datum> inputs;
    for (const Value* source : excerpt.sources) inputs.push_back(inputs_[source->index()]);
    return Mismatch(excerpt.model, inputs);
  }

  // For a node whose results differ although its operands match.
  absl::StatusOr<bool> IsTie(const Node& node) const {
    if (!Decides(node)) return false;
    ABSL_ASSIGN_OR_RETURN(const Excerpt alone, MakeExcerpt(UsedResults(node), {&node}, model_.opset));
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> operands, InterpretValues(alone.sources, inputs_));
    ABSL_ASSIGN_OR_RETURN(const std::string mismatch, Mismatch(alone.model, operands));
    return mismatch.empty();
  }

  absl::StatusOr<std::optional<Culprit>> Describe(int64_t count) const {
    const Node& node = *nodes_[count - 1];
    Culprit culprit{.node = node.Describe()};
    ABSL_ASSIGN_OR_RETURN(culprit.mismatch, TryFirst(count));
    ABSL_ASSIGN_OR_RETURN(Excerpt alone, MakeExcerpt(UsedResults(node), {&node}, model_.opset));
    culprit.before = std::move(alone.model);
    const auto fails = [&](const Reproducer& reproducer) {
      return !Mismatch(reproducer.model, reproducer.inputs).value_or("").empty();
    };
    ABSL_ASSIGN_OR_RETURN(culprit.reproducer, Reproduce(UsedResults(node), {&node}, model_.opset, inputs_, fails));
    return culprit;
  }

  absl::Status Settle(Node& node) {
    const Values results = UsedResults(node);
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> data, InterpretValues(results, inputs_));
    for (size_t i = 0; i < results.size(); ++i) {
      const auto* tensor = std::get_if<Tensor>(&data[i]);
      if (tensor) model_.graph->ReplaceAllUses(results[i], Builder(*model_.graph, &node).Constant(*tensor));
    }
    return absl::OkStatus();
  }

  Model model_;
  absl::Span<const Datum> inputs_;
  const Engine* engine_;
  double precision_;
  std::vector<Node*> nodes_;
};

}  // namespace

absl::StatusOr<std::optional<Culprit>> BisectRewrites(const Model& model, const Baseline& baseline,
                                                      const Pipeline& pipeline, const PassOptions& options) {
  return RewriteSearch(model, baseline, pipeline, options).Run();
}

absl::StatusOr<std::optional<Culprit>> BisectNodes(const Model& model, absl::Span<const Datum> inputs,
                                                   const Engine& engine) {
  return NodeSearch(model, inputs, engine).Run();
}

}  // namespace graphopt
