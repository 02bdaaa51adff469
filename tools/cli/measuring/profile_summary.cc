#include "tools/cli/measuring/profile_summary.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "tools/cli/measuring/probe.h"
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

std::string_view CauseOfLimit(const ProfileSummary::Row& row) {
  return 2 * row.arithmetic_limit > row.limit ? "arithmetic" : "memory";
}

std::string ShareOfLimit(const ProfileSummary::Row& row) {
  if (row.limit == 0 || row.total == 0) return "";
  return absl::StrFormat("%.0f%% %-10s", 100 * row.limit / row.total, CauseOfLimit(row));
}

}  // namespace

void ProfileSummary::Row::Add(const Row& other) {
  calls += other.calls;
  fallbacks += other.fallbacks;
  slow_kernels += other.slow_kernels;
  total += other.total;
  limit += other.limit;
  arithmetic_limit += other.arithmetic_limit;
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

absl::Status ProfileSummary::MeasureLimits(const std::shared_ptr<const Backend>& backend) {
  std::vector<StepInfo> infos(steps_.size());
  std::ranges::transform(steps_, infos.begin(), &Row::step);
  ABSL_ASSIGN_OR_RETURN(const Roofline roofline, Roofline::Measure(backend, infos));
  for (Row& row : steps_) {
    if (IsTransfer(row.step)) continue;
    const Roofline::Floor floor = roofline.FloorOf(row.step);
    row.limit = floor.limit() * 1e3 * static_cast<double>(row.calls);
    row.arithmetic_limit = floor.arithmetic > floor.memory ? row.limit : 0;
  }
  roofline_ = roofline;
  return absl::OkStatus();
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
  Table table({"op, per run", ">calls", ">total ms", ">min ms", ">max ms", ">mean ms", ">share", LimitTitle(), ""});
  for (const Row& row : Ops()) {
    table.Add({row.step.op, FormatCount(row.calls / runs_), FormatMilliseconds(row.total / runs_),
               FormatMilliseconds(row.min), FormatMilliseconds(row.max), FormatMilliseconds(row.total / row.calls),
               Share(row.total), ShareOfLimit(row), Marks(row, runs_)});
  }
  table.Add({"framework overhead", "", FormatMilliseconds(Overhead() / runs_), "", "", "", Share(Overhead())});
  table.Print();
  if (roofline_) Print("The limits are from the best rates here: " + roofline_->Describe());
}

void ProfileSummary::PrintSteps() const {
  Table table({">mean ms", ">min ms", ">share", LimitTitle(), "kernel", "node"});
  for (const Row& row : steps_) {
    table.Add({FormatMilliseconds(row.total / row.calls), FormatMilliseconds(row.min), Share(row.total),
               ShareOfLimit(row), row.step.implementation, absl::StrCat(row.step.node, "  ", Marks(row, runs_))});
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
      if (roofline_) item.insert(item.end(), {{"limit_ms", row.limit / runs_}, {"limited_by", CauseOfLimit(row)}});
      if (const StepInfo& step = row.step; !step.node.empty()) {
        item.insert(item.end(), {{"node", step.node},
                                 {"kernel", step.implementation},
                                 {"flops", 2 * step.multiply_adds},
                                 {"bytes", step.weight_bytes + step.other_bytes}});
      }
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
