#include "passes/checking/transcript.h"

#include <algorithm>

#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/core.h"
#include "ir/eval/supervised_run.h"
#include "ir/support/hash_map.h"
#include "passes/checking/stand_ins.h"
#include "passes/checking/tolerance.h"

namespace graphopt {
namespace {

// What a node or a trip costs beside its elements.
constexpr double kStepCost = 200;
// These bound the memory and the time that the decisions of a long loop take.
constexpr size_t kMostDecisions = 100'000;
constexpr size_t kMostCandidates = 512;

double CountAll(absl::Span<const Datum> data) {
  double count = 0;
  for (const Datum& datum : data) {
    if (const auto* tensor = std::get_if<Tensor>(&datum)) count += static_cast<double>(tensor->num_elements());
    if (const auto* sequence = std::get_if<Sequence>(&datum)) count += static_cast<double>(sequence->tensors.size());
  }
  return count;
}

// One model may compute in narrower floats than the other.
Datum InFloatType(const Datum& datum, DType dtype) {
  const auto* tensor = std::get_if<Tensor>(&datum);
  if (!tensor || tensor->dtype() == dtype || !IsFloat(tensor->dtype()) || !IsFloat(dtype)) return datum;
  return Tensor::FromDoubles(dtype, tensor->sizes(), tensor->ToDoubles());
}

// The ops of a body and where their operands come from.
std::vector<std::pair<std::optional<Operator>, Sizes>> Structure(const Graph& body) {
  std::vector<std::pair<std::optional<Operator>, Sizes>> steps;
  HashMap<const Value*, int64_t> numbers;
  const auto number = [&](absl::Span<Value* const> values) {
    Sizes list;
    for (const Value* value : values) list.push_back(numbers.try_emplace(value, std::ssize(numbers)).first->second);
    return list;
  };
  number(body.inputs());
  Walk(body, [&](const Node& node) {
    steps.emplace_back(node.op(), number(node.operands_and_captures()));
    number(node.results());
    for (int i = 0; i < node.num_bodies(); ++i) number(node.body(i).inputs());
  });
  steps.emplace_back(std::nullopt, number(body.outputs()));
  for (const Node* owner : BodyOwners(body)) {
    for (int i = 0; i < owner->num_bodies(); ++i) steps.emplace_back(std::nullopt, number(owner->body(i).outputs()));
  }
  return steps;
}

}  // namespace

// What recording and replaying share.
class Transcript::Runner : public Supervisor {
 public:
  Runner(const Graph& graph, double precision, Meter& meter) : graph_(&graph), precision_(precision), meter_(&meter) {
    for (const Node* owner : BodyOwners(graph)) {
      const auto place = static_cast<int>(places_.size());
      places_.emplace(owner, place);
      if (!owner->Is<ops::If>()) continue;
      for (const Node* comparison : ComparisonsBehind(*owner)) ifs_after_.emplace(comparison, place);
    }
  }

  absl::StatusOr<Transcript::Run> Start(absl::Span<const Datum> inputs) {
    absl::StatusOr<std::vector<Datum>> outputs = InterpretUnder(*this, *graph_, inputs);
    if (!outputs.ok() && run_.mismatch.empty()) return outputs.status();
    if (outputs.ok()) run_.outputs = *std::move(outputs);
    return std::move(run_);
  }

  absl::StatusOr<std::vector<Datum>> Run(const Node& node, absl::Span<const Datum> operands) final {
    if (node.Is<ops::Constant>()) return Evaluate(node, operands);
    if (node.num_bodies() > 0) run_.coverage.emplace(places_.at(&node), kOwner);
    NoteComparison(node, operands);
    std::vector<Datum> results;
    if (const bool is_unknown = !CanEvaluate(node); is_unknown || Draws(node, operands)) {
      ABSL_ASSIGN_OR_RETURN(results, is_unknown ? RunUnknown(node, operands) : RunRandom(node, operands));
      run_.drawn.try_emplace(&node, results);
    } else {
      ABSL_ASSIGN_OR_RETURN(results, Evaluate(node, operands));
      if (Decides(node)) AfterDecision(node, operands, results);
    }
    if (node.op().name() == "Softmax" && CountNans(results[0]).nans > 0 && CountNans(operands[0]).nans == 0) {
      run_.has_masked_row = true;
    }
    ABSL_RETURN_IF_ERROR(Spend(CountAll(operands.first(node.num_operands())) + CountAll(results)));
    return results;
  }

  absl::Status Enter(const Node& owner, int body) final {
    run_.coverage.emplace(places_.at(&owner), body);
    return Spend(0);
  }

 protected:
  virtual absl::StatusOr<std::vector<Datum>> RunUnknown(const Node& node, absl::Span<const Datum> operands) = 0;
  virtual absl::StatusOr<std::vector<Datum>> RunRandom(const Node& node, absl::Span<const Datum> operands) = 0;
  virtual void AfterDecision(const Node& node, absl::Span<const Datum> operands, std::vector<Datum>& results) = 0;

  static bool IsLike(const Call& call, const Node& node) {
    if (call.op != node.op() || std::ssize(call.results) != node.num_results()) return false;
    if (std::ssize(call.bodies) != node.num_bodies()) return false;
    for (int i = 0; i < node.num_bodies(); ++i) {
      if (Structure(*call.bodies[i]) != Structure(node.body(i))) return false;
    }
    return true;
  }

  // How `operands` differ from those of `call`; empty if they do not.
  std::string Difference(const Call& call, absl::Span<const Datum> operands) const {
    if (operands.size() != call.operands.size()) return "the number of operands";
    for (size_t i = 0; i < operands.size(); ++i) {
      const Type expected = TypeOf(call.operands[i]);
      const Datum actual = InFloatType(operands[i], expected.dtype);
      const bool reads_only_type = call.op.name() == "RandomNormalLike" || call.op.name() == "RandomUniformLike";
      if (reads_only_type && TypeOf(actual).IsSpelledLike(expected)) continue;
      const std::string mismatch = CompareAtScale(actual, call.operands[i], precision_).mismatch;
      if (!mismatch.empty()) return absl::StrCat("operand ", i, ": ", mismatch);
    }
    return "";
  }

  absl::Status EndWith(std::string mismatch) {
    run_.mismatch = std::move(mismatch);
    return Invalid(run_.mismatch);
  }

 private:
  void NoteComparison(const Node& node, absl::Span<const Datum> operands) {
    for (auto [entry, end] = ifs_after_.equal_range(&node); entry != end; ++entry) {
      size_t& hash = run_.compared[entry->second];
      for (const Datum& operand : operands) {
        if (const auto* tensor = std::get_if<Tensor>(&operand)) hash = absl::HashOf(hash, tensor->Hash());
      }
    }
  }

  absl::Status Spend(double elements) {
    meter_->spent += kStepCost + elements;
    return meter_->spent <= meter_->limit ? absl::OkStatus() : absl::ResourceExhaustedError("the run takes too long");
  }

  const Graph* graph_;
  double precision_;
  Meter* meter_;
  HashMap<const Node*, int> places_;
  std::multimap<const Node*, int> ifs_after_;
  Transcript::Run run_;
};

class Transcript::Recorder final : public Runner {
 public:
  Recorder(Transcript& transcript, const Graph& graph, absl::Span<const Datum> inputs, double precision, Meter& meter)
      : Runner(graph, precision, meter), transcript_(&transcript) {
    for (const Value* input : graph.inputs().first(std::min(inputs.size(), graph.inputs().size()))) {
      const Type& type = input->type();
      const auto* tensor = std::get_if<Tensor>(&inputs[input->index()]);
      for (int axis = 0; tensor && type.shape && axis < std::min(type.rank(), tensor->rank()); ++axis) {
        if (type.dim(axis).is_named()) labels_.try_emplace(type.dim(axis).ToString(), tensor->size(axis));
      }
    }
  }

  // The last node whose results were made up.
  const std::string& made_up() const { return made_up_; }

 private:
  absl::StatusOr<std::vector<Datum>> RunUnknown(const Node& node, absl::Span<const Datum> operands) override {
    made_up_ = node.Describe();
    // Twins may be merged, so they get equal results.
    if (!node.op().Has(kNondeterministic)) {
      for (const Call& call : CallsOf(node)) {
        if (IsLike(call, node) && Difference(call, operands).empty()) return call.results;
      }
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> results, MakeUpResults(node, operands, labels_, ++seed_));
    return Add(node, operands, results);
  }

  absl::StatusOr<std::vector<Datum>> RunRandom(const Node& node, absl::Span<const Datum> operands) override {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> results, Draw(node, operands, ++seed_));
    return Add(node, operands, results);
  }

  void AfterDecision(const Node& node, absl::Span<const Datum> operands, std::vector<Datum>& results) override {
    if (CallsOf(node).size() < kMostDecisions) Add(node, operands, results);
  }

  std::vector<Call>& CallsOf(const Node& node) { return transcript_->calls_[std::string(node.op().name())]; }

  std::vector<Datum> Add(const Node& node, absl::Span<const Datum> operands, const std::vector<Datum>& results) {
    Call call{node.op(), node.Describe(), {}, {operands.begin(), operands.end()}, results, seed_};
    for (int i = 0; i < node.num_bodies(); ++i) call.bodies.push_back(node.body(i).Clone());
    CallsOf(node).push_back(std::move(call));
    return results;
  }

  Transcript* transcript_;
  std::map<std::string, int64_t> labels_;
  std::string made_up_;
  int seed_ = 0;
};

class Transcript::Replayer final : public Runner {
 public:
  Replayer(const Transcript& transcript, const Graph& graph, double precision, Meter& meter)
      : Runner(graph, precision, meter), transcript_(&transcript) {}

 private:
  absl::StatusOr<std::vector<Datum>> RunUnknown(const Node& node, absl::Span<const Datum> operands) override {
    const auto is_like = [&](const Call& call) { return IsLike(call, node); };
    ABSL_ASSIGN_OR_RETURN(const Call* call, Take(node, operands, is_like));
    if (call) return ResultsFor(node, *call);
    if (std::ranges::any_of(CallsOf(node), is_like)) return EndWith(node.Describe() + " runs more often than it did");
    return Unsupported(node.Describe(),
                       " has no kernel, and the first model ran no such node to take its results from");
  }

  absl::StatusOr<std::vector<Datum>> RunRandom(const Node& node, absl::Span<const Datum> operands) override {
    ABSL_ASSIGN_OR_RETURN(const Call* call, Take(node, operands, [](const Call&) { return true; }));
    if (call && IsLike(*call, node)) return ResultsFor(node, *call);
    // With other attributes, the same seed still gives the same numbers where those make no difference.
    return Draw(node, operands, call ? call->seed : 0);
  }

  // Rewrites mostly keep the order of the nodes, so the search starts after the last decision that was found.
  void AfterDecision(const Node& node, absl::Span<const Datum> operands, std::vector<Datum>& results) override {
    const absl::Span<const Call> calls = CallsOf(node);
    size_t& next = next_[calls.data()];
    for (size_t tried = 0; tried < std::min(calls.size(), kMostCandidates); ++tried) {
      const Call& call = calls[(next + tried) % calls.size()];
      if (!IsLike(call, node) || !Difference(call, operands).empty()) continue;
      next += tried + 1;
      results = ResultsFor(node, call);
      return;
    }
  }

  absl::Span<const Call> CallsOf(const Node& node) const {
    const auto found = transcript_->calls_.find(node.op().name());
    return found == transcript_->calls_.end() ? absl::Span<const Call>() : found->second;
  }

  static std::vector<Datum> ResultsFor(const Node& node, const Call& call) {
    std::vector<Datum> results;
    for (const Value* result : node.results()) {
      results.push_back(InFloatType(call.results[result->index()], result->type().dtype));
    }
    return results;
  }

  // The call on these operands that `fits`, if possible that of a node with the same name. Null if none fits, and a
  // mismatch if all that do had other operands. A draw serves once, so that two which were merged show.
  absl::StatusOr<const Call*> Take(const Node& node, absl::Span<const Datum> operands,
                                   absl::FunctionRef<bool(const Call&)> fits) {
    const std::string name = node.Describe();
    std::string difference;
    for (const bool is_namesake : {true, false}) {
      for (const Call& call : CallsOf(node)) {
        if (taken_.contains(&call) || (call.node == name) != is_namesake || !fits(call)) continue;
        std::string found = Difference(call, operands);
        if (found.empty() && node.op().Has(kNondeterministic)) taken_.insert(&call);
        if (found.empty()) return &call;
        if (difference.empty()) difference = std::move(found);
      }
    }
    if (difference.empty()) return nullptr;
    return EndWith(absl::StrCat("what ", name, " is given changed: ", difference));
  }

  const Transcript* transcript_;
  HashMap<const Call*, size_t> next_;
  HashSet<const Call*> taken_;
};

absl::StatusOr<Transcript::Run> Transcript::Record(const Graph& graph, absl::Span<const Datum> inputs, double precision,
                                                   Meter& meter) {
  Recorder recorder(*this, graph, inputs, precision, meter);
  absl::StatusOr<Run> run = recorder.Start(inputs);
  if (!absl::IsInvalidArgument(run.status()) || recorder.made_up().empty()) return run;
  return Invalid(run.status().message(), "; ", recorder.made_up(), " has no kernel, so its results were made up");
}

absl::StatusOr<Transcript::Run> Transcript::Replay(const Graph& graph, absl::Span<const Datum> inputs, double precision,
                                                   Meter& meter) const {
  return Replayer(*this, graph, precision, meter).Start(inputs);
}

}  // namespace graphopt
