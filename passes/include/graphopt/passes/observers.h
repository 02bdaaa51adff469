// Ways to watch a pipeline. Each goes into PassOptions::observers.
#pragma once

#include <chrono>
#include <filesystem>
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

// Writes 000-input.onnxtxt, then NNN-<pass>.onnxtxt for each pass that changed the graph, and each weight once, to
// weights.data. It creates the folder, and removes the dumps of an earlier run from it.
std::unique_ptr<PassObserver> DumpTo(std::filesystem::path folder);

}  // namespace graphopt
