// Ways to watch a pipeline. Each goes into PassOptions::observers.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graphopt/passes/pass.h"

namespace graphopt {

// Counts the rewrites of each rule, and times each pass.
class Statistics final : public PassObserver {
 public:
  struct PassRecord {
    std::string name;
    int64_t runs = 0;
    int64_t rewrites = 0;
    std::chrono::duration<double> time{};
  };

  // In the order in which they first ran. As the first observer, it does not time the work of the others after a pass.
  const std::vector<PassRecord>& passes() const { return passes_; }
  // By rule.
  const std::map<std::string, int64_t>& rewrites() const { return rewrites_; }

  void BeforePass(const Pass& pass, const Model& model) override;
  absl::Status AfterPass(const Pass& pass, const Model& model, bool changed) override;
  void OnRewrite(const RewriteEvent& event) override;

 private:
  std::vector<PassRecord> passes_;
  std::map<std::string, int64_t> rewrites_;
  size_t current_ = 0;
  std::chrono::steady_clock::time_point start_;
};

// Finds out why some rules, given by name, did not apply.
class Explanations final : public PassObserver {
 public:
  struct Miss {
    std::string rule;
    std::string node;
    std::string reason;
  };

  explicit Explanations(std::vector<std::string> rules) : rules_(std::move(rules)) {}

  // From the last time that each rule was tried, for the nodes that no rewrite has removed since.
  std::vector<Miss> misses() const;

  void BeforePass(const Pass& pass, const Model& model) override;
  void OnRewrite(const RewriteEvent& event) override;
  bool WantsMisses(std::string_view rule) const override;
  void OnMiss(std::string_view rule, const Node& node, std::string_view reason) override;

 private:
  std::vector<std::string> rules_;
  // By the id of the node.
  std::multimap<uint64_t, Miss> misses_;
};

class WeightFile;

// Writes 000-input.onnxtxt, then NNN-<pass>.onnxtxt for each pass that changed the graph, and each weight once, to
// weights.data. It creates the folder, and removes the dumps of an earlier run from it.
class Dumper final : public PassObserver {
 public:
  explicit Dumper(std::filesystem::path folder);
  ~Dumper() override;

  // These write the next file, for a step that is no pass: NNN-<name>.onnxtxt and NNN-<name>.txt.
  absl::Status Write(std::string_view name, const Model& model);
  absl::Status Write(std::string_view name, std::string_view text);

  void BeforePass(const Pass& pass, const Model& model) override;
  absl::Status AfterPass(const Pass& pass, const Model& model, bool changed) override;

 private:
  absl::StatusOr<std::filesystem::path> NextFile(std::string_view name, std::string_view extension);

  std::filesystem::path folder_;
  std::unique_ptr<WeightFile> weights_;
  int count_ = 0;
  absl::Status status_;
};

// Takes whole lines, in which names from the model are not escaped.
using TextSink = std::function<void(std::string_view)>;

// Prints the model, without its large weights, after each run of these passes.
std::unique_ptr<PassObserver> PrintAfter(std::vector<std::string> passes, TextSink sink);

// Prints what each pass changed, as a unified diff.
std::unique_ptr<PassObserver> PrintChanges(TextSink sink);

}  // namespace graphopt
