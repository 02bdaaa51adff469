#include "tools/cli/output/profile_summary.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "tools/cli/output/terminal.h"

namespace graphopt::cli {
namespace {

constexpr size_t kRunsTraced = 20;

// oneDNN calls them "ref:any", "ref_int8:any" and so on.
bool IsSlowKernel(std::string_view implementation) {
  return implementation.ends_with("ref") || absl::StrContains(implementation, "ref:") ||
         absl::StrContains(implementation, "ref_");
}

std::string Marks(const ProfileSummary::Row& row, int64_t runs) {
  std::string marks;
  if (row.fallbacks > 0) absl::StrAppend(&marks, row.fallbacks / runs, " FALLBACK (", row.step.fallback, ") ");
  if (row.slow_kernels > 0) absl::StrAppend(&marks, row.slow_kernels / runs, " oneDNN ref");
  return marks;
}

}  // namespace

void ProfileSummary::Row::Add(const Row& other) {
  calls += other.calls;
  fallbacks += other.fallbacks;
  slow_kernels += other.slow_kernels;
  total += other.total;
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  if (step.fallback.empty()) step.fallback = other.step.fallback;
}

void ProfileSummary::AddRun(Clock::time_point start, Clock::time_point end, const Profile& profile) {
  ++runs_;
  total_ += Milliseconds(end - start);
  if (first_runs_.size() < kRunsTraced) first_runs_.push_back({start, end, profile});
  for (const StepTime& entry : profile) {
    const auto [place, is_new] = places_.try_emplace(entry.step, steps_.size());
    if (is_new) steps_.push_back({*entry.step});
    const double time = Milliseconds(entry.duration);
    steps_[place->second].Add({.calls = 1,
                               .fallbacks = entry.step->fallback.empty() ? 0 : 1,
                               .slow_kernels = IsSlowKernel(entry.step->implementation) ? 1 : 0,
                               .total = time,
                               .min = time,
                               .max = time});
  }
}

std::vector<ProfileSummary::Row> ProfileSummary::Ops() const {
  std::map<std::string, Row> by_op;
  for (const Row& row : steps_) by_op.try_emplace(row.step.op, Row{{row.step.op}}).first->second.Add(row);
  std::vector<Row> ops;
  ops.reserve(by_op.size());
  for (const auto& [op, row] : by_op) ops.push_back(row);
  std::ranges::sort(ops, std::greater(), &Row::total);
  return ops;
}

double ProfileSummary::Overhead() const {
  double overhead = total_;
  for (const Row& row : steps_) overhead -= row.total;
  return overhead;
}

std::string ProfileSummary::Share(double total) const { return absl::StrFormat("%.1f%%", 100 * total / total_); }

void ProfileSummary::PrintOps() const {
  Table table({"op, per run", ">calls", ">total ms", ">min ms", ">max ms", ">mean ms", ">share", ""});
  for (const Row& row : Ops()) {
    table.Add({row.step.op, FormatCount(row.calls / runs_), FormatMilliseconds(row.total / runs_),
               FormatMilliseconds(row.min), FormatMilliseconds(row.max), FormatMilliseconds(row.total / row.calls),
               Share(row.total), Marks(row, runs_)});
  }
  table.Add({"framework overhead", "", FormatMilliseconds(Overhead() / runs_), "", "", "", Share(Overhead())});
  table.Print();
}

void ProfileSummary::PrintSteps() const {
  Table table({">mean ms", ">min ms", ">share", "kernel", "node"});
  for (const Row& row : steps_) {
    table.Add({FormatMilliseconds(row.total / row.calls), FormatMilliseconds(row.min), Share(row.total),
               row.step.implementation, absl::StrCat(row.step.node, "  ", Marks(row, runs_))});
  }
  table.Print();
}

Json ProfileSummary::ToJson() const {
  const auto rows = [&](const std::vector<Row>& all) {
    Json::Array items;
    for (const Row& row : all) {
      Json::Object item = {{"op", row.step.op},
                           {"calls", row.calls / runs_},
                           {"total_ms", row.total / runs_},
                           {"min_ms", row.min},
                           {"max_ms", row.max},
                           {"mean_ms", row.total / row.calls},
                           {"share", row.total / total_},
                           {"fallbacks", row.fallbacks / runs_},
                           {"ref_kernels", row.slow_kernels / runs_}};
      if (!row.step.node.empty())
        item.insert(item.end(), {{"node", row.step.node}, {"kernel", row.step.implementation}});
      items.emplace_back(item);
    }
    return items;
  };
  return Json::Object{{"ops", rows(Ops())}, {"steps", rows(steps_)}, {"overhead_ms", Overhead() / runs_}};
}

Json ProfileSummary::ToTrace() const {
  Json::Array events;
  const auto add = [&](const std::string& name, Clock::time_point start, Clock::duration length,
                       const Json::Object& details) {
    events.emplace_back(Json::Object{{"name", name},
                                     {"ph", "X"},
                                     {"ts", Milliseconds(start - first_runs_.front().start) * 1e3},
                                     {"dur", Milliseconds(length) * 1e3},
                                     {"pid", 1},
                                     {"tid", 1},
                                     {"args", details}});
  };
  for (const Run& run : first_runs_) {
    add("run", run.start, run.end - run.start, {});
    for (const auto& [step, start, duration] : run.profile) {
      Json::Object details = {{"node", step->node}, {"kernel", step->implementation}};
      if (!step->fallback.empty()) details.emplace_back("fallback", step->fallback);
      add(step->op, start, duration, details);
    }
  }
  return Json::Object{{"traceEvents", events}, {"displayTimeUnit", "ns"}};
}

}  // namespace graphopt::cli
