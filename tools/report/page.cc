// The data is JSON in which a record is an array of its fields, and a text is its position in one list of them all.
// page/data.js reads it.
#include "tools/report/page.h"

#include <cmath>
#include <unordered_map>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tools/cli/output/json.h"
#include "tools/cli/output/terminal.h"

namespace graphopt::report {
namespace {

constexpr std::string_view kDataTag = R"(<script id="data" type="application/json">)";

// A chart has no room for more points than this, so each stands for the mean loss of the steps up to it.
std::vector<Curves::Step> Thinned(absl::Span<const Curves::Step> steps) {
  constexpr size_t kMostPoints = 1000;
  const size_t each = (steps.size() + kMostPoints - 1) / kMostPoints;
  std::vector<Curves::Step> points;
  for (size_t first = 0; first < steps.size(); first += each) {
    const absl::Span<const Curves::Step> run = steps.subspan(first, each);
    Curves::Step& point = points.emplace_back(run.back().step, 0, run.back().rate);
    for (const Curves::Step& step : run) point.loss += step.loss / static_cast<double>(run.size());
  }
  return points;
}

class DataWriter {
 public:
  std::string Write(const Recording& recording) && {
    for (int i = 0; i < std::ssize(recording.nodes); ++i) {
      if (recording.nodes[i].removed.pass == kNone) survivors_[recording.nodes[i].description] = i;
    }
    Field("model", recording.model);
    Field("inputNodes", recording.input_nodes);
    Field("failure", recording.failure);
    Field("passes", recording.passes);
    Field("nodes", recording.nodes);
    Field("rewrites", recording.rewrites);
    Field("rules", recording.rules);
    Field("plans", recording.plans);
    Field("profile", recording.profile);
    Field("steps", Thinned(recording.curves.steps));
    Field("validations", recording.curves.validations);
    // Without a '<', nothing can end the script element or open a comment in it.
    const std::string texts = absl::StrReplaceAll(cli::Json(texts_).ToString(), {{"<", "\\u003c"}, {"\n  ", ""}});
    return absl::StrCat("{", json_, "\"texts\":", texts, "}");
  }

 private:
  void Field(std::string_view name, const auto& value) {
    absl::StrAppend(&json_, "\"", name, "\":");
    Put(value);
    json_ += ",\n";
  }

  void Row(const auto& first, const auto&... rest) {
    json_ += '[';
    Put(first);
    ((json_ += ',', Put(rest)), ...);
    json_ += ']';
  }

  template <typename T>
  void Put(const std::vector<T>& list) {
    json_ += '[';
    for (const T& item : list) {
      if (&item != list.data()) json_ += ',';
      Put(item);
    }
    json_ += ']';
  }

  template <typename T>
  void Put(const std::pair<T, T>& pair) {
    Row(pair.first, pair.second);
  }

  void Put(int number) { absl::StrAppend(&json_, number); }
  void Put(int64_t number) { absl::StrAppend(&json_, number); }
  void Put(double number) { json_ += std::isfinite(number) ? absl::StrCat(number) : "null"; }

  void Put(std::string_view text) {
    const auto [entry, is_new] = places_.try_emplace(text, static_cast<int>(texts_.size()));
    if (is_new) texts_.emplace_back(cli::Printable(text));
    Put(entry->second);
  }

  void Put(const PassRecord& pass) {
    // What one pass adds, another often removes or shows as context, so lines are shared like any other text.
    const std::vector<std::string_view> lines = absl::StrSplit(pass.diff, '\n', absl::SkipEmpty());
    Row(pass.name, pass.description, pass.milliseconds, pass.nodes_before, pass.nodes_after, pass.changed, lines);
  }

  void Put(const Moment& moment) { Row(moment.pass, moment.rewrite); }
  void Put(const NodeRecord& node) {
    Row(node.op, node.name, node.type, node.details, node.sources, node.made, node.removed);
  }

  void Put(const RewriteRecord::Value& value) { Row(value.name, value.type, value.producer); }
  void Put(const RewriteRecord::Node& node) { Row(node.node, node.operands, node.results); }
  void Put(const RewriteRecord& rewrite) {
    Row(rewrite.rule, rewrite.pass, rewrite.values, rewrite.removed, rewrite.added, rewrite.replacements);
  }

  void Put(const StepInfo& step) {
    const auto found = survivors_.find(step.node);
    Row(step.op, step.node, step.implementation, step.fallback, found == survivors_.end() ? kNone : found->second);
  }
  void Put(const TimedStep& timed) { Row(timed.step, timed.milliseconds); }

  void Put(const Curves::Step& step) { Row(step.step, step.loss, step.rate); }
  void Put(const Curves::Validation& one) { Row(one.step, one.loss, one.accuracy.value_or(NAN)); }

  void Put(const PlanSummary::Buffer& buffer) {
    Row(buffer.name, buffer.offset, buffer.bytes, buffer.first_step, buffer.last_step);
  }
  void Put(const PlanSummary& plan) { Row(plan.steps, plan.buffers, plan.arena_bytes, plan.peak_live_bytes); }

  std::string json_;
  cli::Json::Array texts_;
  // The keys of both are views of the recording.
  std::unordered_map<std::string_view, int> places_;
  std::unordered_map<std::string_view, int> survivors_;
};

}  // namespace

std::string ToPage(const Recording& recording) {
  const std::string_view page = EmptyPage();
  const size_t place = page.find(kDataTag) + kDataTag.size();
  return absl::StrCat(page.substr(0, place), DataWriter().Write(recording), page.substr(place));
}

}  // namespace graphopt::report
