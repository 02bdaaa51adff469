#include "graphopt/passes/observers.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "ir/onnx/export/weight_file.h"
#include "ir/onnx/opsets/conformance.h"
#include "ir/support/guard.h"
#include "passes/manager/text_diff.h"
#include "passes/rewrite/matcher.h"

namespace graphopt {
namespace {

namespace fs = std::filesystem;

bool IsDump(const fs::path& path) {
  const std::string name = path.filename().string();
  if (!name.ends_with(".onnxtxt") && !name.ends_with("-plan.txt")) return false;
  const size_t digits = name.find_first_not_of("0123456789");
  return digits >= 3 && name[digits] == '-';
}

// Earlier dumps would read the wrong bytes from the new file of weights.
absl::Status PrepareFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) return Invalid("cannot create ", Quoted(folder.string()), ": ", error.message());
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (IsDump(entry.path())) fs::remove(entry.path(), error);
  }
  return absl::OkStatus();
}

class ModelPrinter final : public PassObserver {
 public:
  ModelPrinter(std::vector<std::string> passes, TextSink sink) : passes_(std::move(passes)), sink_(std::move(sink)) {}

  absl::Status AfterPass(const Pass& pass, const Model& model, bool changed) override {
    is_stale_ |= changed;
    if (std::ranges::count(passes_, pass.name) == 0) return absl::OkStatus();
    if (!is_stale_) {
      sink_(absl::StrCat("# After ", pass.name, ": no change\n"));
      return absl::OkStatus();
    }
    is_stale_ = false;
    ABSL_ASSIGN_OR_RETURN(const std::string text, DumpText(model, nullptr));
    sink_(absl::StrCat("# After ", pass.name, "\n", text));
    return absl::OkStatus();
  }

 private:
  std::vector<std::string> passes_;
  TextSink sink_;
  // Whether the model is not as it was last printed.
  bool is_stale_ = true;
};

class ChangePrinter final : public PassObserver {
 public:
  explicit ChangePrinter(TextSink sink) : sink_(std::move(sink)) {}

  // The model may have been changed between two passes, so the text from after the last one will not do.
  void BeforePass(const Pass& /*pass*/, const Model& model) override { before_ = DumpText(model, nullptr); }

  absl::Status AfterPass(const Pass& pass, const Model& model, bool changed) override {
    if (!changed || !before_.ok()) return before_.status();
    ABSL_ASSIGN_OR_RETURN(const std::string after, DumpText(model, nullptr));
    sink_(absl::StrCat("--- before ", pass.name, "\n+++ after ", pass.name, "\n", UnifiedDiff(*before_, after)));
    return absl::OkStatus();
  }

 private:
  TextSink sink_;
  absl::StatusOr<std::string> before_;
};

// Empty unless the pattern needs an op that came after `opset`, and that such a model therefore spells out.
std::string LackInOpset(const Pattern& pattern, int opset) {
  for (const std::string_view op : RequiredOps(pattern)) {
    int first = opset;
    while (first <= kLatestOpset && !FindSchema("", std::string(op), first)) ++first;
    if (first == opset || first > kLatestOpset) continue;
    return absl::StrCat("the rule looks for ", op, ", which the model's opset ", opset, " lacks; --target-opset ",
                        first, " has it");
  }
  return "";
}

}  // namespace

void Statistics::BeforePass(const Pass& pass, const Model& /*model*/) {
  current_ = std::ranges::find(passes_, pass.name, &PassRecord::name) - passes_.begin();
  if (current_ == passes_.size()) passes_.push_back({pass.name});
  start_ = std::chrono::steady_clock::now();
}

absl::Status Statistics::AfterPass(const Pass& /*pass*/, const Model& /*model*/, bool /*changed*/) {
  passes_[current_].time += std::chrono::steady_clock::now() - start_;
  ++passes_[current_].runs;
  return absl::OkStatus();
}

void Statistics::OnRewrite(const RewriteEvent& event) {
  ++passes_[current_].rewrites;
  ++rewrites_[std::string(event.rule)];
}

std::vector<Explanations::Miss> Explanations::misses() const {
  std::vector<Miss> misses;
  misses.reserve(misses_.size());
  for (const auto& [id, miss] : misses_) misses.push_back(miss);
  return misses;
}

void Explanations::BeforePass(const Pass& pass, const Model& model) {
  for (const std::string& rule : rules_) {
    if (std::ranges::count(pass.rules, rule, &Rule::name) == 0) continue;
    std::erase_if(misses_, [&](const auto& entry) { return entry.second.rule == rule; });
    for (const Rule& variant : pass.rules) {
      const std::string reason = variant.name == rule ? LackInOpset(variant.pattern, model.opset) : "";
      // No node has the id 0.
      if (!reason.empty()) misses_.emplace(0, Miss{rule, "any node", reason});
    }
  }
}

void Explanations::OnRewrite(const RewriteEvent& event) {
  for (const Node* node : event.removed) misses_.erase(node->id());
}

bool Explanations::WantsMisses(std::string_view rule) const { return std::ranges::count(rules_, rule) > 0; }

void Explanations::OnMiss(std::string_view rule, const Node& node, std::string_view reason) {
  const auto [first, last] = misses_.equal_range(node.id());
  const auto is_same = [&](const auto& entry) { return entry.second.rule == rule && entry.second.reason == reason; };
  if (std::any_of(first, last, is_same)) return;
  misses_.emplace(node.id(), Miss{std::string(rule), node.Describe(), std::string(reason)});
}

Dumper::Dumper(fs::path folder)
    : folder_(std::move(folder)), weights_(std::make_unique<WeightFile>(folder_ / "weights.data")) {}

Dumper::~Dumper() = default;

absl::StatusOr<fs::path> Dumper::NextFile(std::string_view name, std::string_view extension) {
  if (count_ == 0) ABSL_RETURN_IF_ERROR(PrepareFolder(folder_));
  std::string stem(name);
  std::ranges::replace_if(stem, [](char c) { return !absl::ascii_isalnum(c) && c != '_'; }, '-');
  return folder_ / absl::StrFormat("%03d-%s%s", count_++, stem, extension);
}

absl::Status Dumper::Write(std::string_view name, const Model& model) try {
  ABSL_ASSIGN_OR_RETURN(const fs::path path, NextFile(name, ".onnxtxt"));
  ABSL_ASSIGN_OR_RETURN(const std::string text, DumpText(model, weights_.get()));
  return WriteFile(path, text);
} catch (...) {
  return Caught("dump the model");
}

absl::Status Dumper::Write(std::string_view name, std::string_view text) try {
  ABSL_ASSIGN_OR_RETURN(const fs::path path, NextFile(name, ".txt"));
  return WriteFile(path, text);
} catch (...) {
  return Caught("write a dump");
}

void Dumper::BeforePass(const Pass& /*pass*/, const Model& model) {
  if (count_ == 0) status_ = Write("input", model);
}

absl::Status Dumper::AfterPass(const Pass& pass, const Model& model, bool changed) {
  return status_.ok() && changed ? Write(pass.name, model) : status_;
}

std::unique_ptr<PassObserver> PrintAfter(std::vector<std::string> passes, TextSink sink) {
  return std::make_unique<ModelPrinter>(std::move(passes), std::move(sink));
}

std::unique_ptr<PassObserver> PrintChanges(TextSink sink) { return std::make_unique<ChangePrinter>(std::move(sink)); }

}  // namespace graphopt
