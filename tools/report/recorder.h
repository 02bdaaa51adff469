// The observer that gathers what a report shows.
#pragma once

#include <chrono>
#include <string>
#include <unordered_map>
#include <vector>

#include "graphopt/passes/pass.h"
#include "tools/report/recording.h"

namespace graphopt::report {

class Recorder final : public PassObserver {
 public:
  Recording& recording() { return recording_; }
  bool has_input() const { return has_input_; }

  // Takes the model after a step that is no pass. The first is the input.
  void AfterStep(std::string_view name, const Model& model);
  void OnPlan(const PlanSummary& plan);

  void BeforePass(const Pass& pass, const Model& model) override;
  absl::Status AfterPass(const Pass& pass, const Model& model, bool changed) override;
  void OnRewrite(const RewriteEvent& event) override;

 private:
  using Clock = std::chrono::steady_clock;

  // The position of the node's record. If it has none yet, the node was made at `now`.
  int Find(const Node& node, Moment now);
  // Lowering works on copies of the graph, whose nodes carry on the records of those that they copy.
  void AdoptCopies(const Graph& graph);
  // Makes `model` the current one, and records the nodes that `pass` made or removed without a rewrite.
  void Survey(const Model& model, int pass);
  void Finish(const Model& model, bool changed);

  Recording recording_;
  bool has_input_ = false;
  // By the id of the node.
  std::unordered_map<uint64_t, int> records_;
  // The current model: the ids of its nodes, the number of them that are no constants, and its text.
  std::vector<uint64_t> ids_;
  int64_t count_ = 0;
  absl::StatusOr<std::string> text_;
  // Moved on by the time that recording takes.
  Clock::time_point start_;
};

}  // namespace graphopt::report
