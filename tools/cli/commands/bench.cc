// graph-opt bench: times Executable::RunInto, on buffers that the caller owns.
#include <algorithm>
#include <numeric>

#include "ir/support/files.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/data/inputs.h"
#include "tools/cli/measuring/profile_summary.h"

namespace graphopt::cli {
namespace {

// Without --runs, as many as take this long, within the bounds.
constexpr auto kDefaultTime = std::chrono::seconds(2);
constexpr int64_t kFewestRuns = 5;
constexpr int64_t kMostRuns = 100'000;
// Lets the caches fill and the threads settle.
constexpr auto kWarmUpTime = std::chrono::milliseconds(100);

struct BenchOptions {
  std::string path;
  std::optional<int64_t> runs;
  bool profiles_ops = false;
  bool profiles_steps = false;
  std::string trace_file;

  bool profiles() const { return profiles_ops || profiles_steps || !trace_file.empty(); }
};

// In milliseconds.
struct Measurement {
  std::string inputs;
  double load = 0;
  double compile = 0;
  double first_run = 0;
  // Sorted.
  std::vector<double> runs;
  ProfileSummary profile;

  double median() const { return (runs[(runs.size() - 1) / 2] + runs[runs.size() / 2]) / 2; }
  double mean() const { return std::accumulate(runs.begin(), runs.end(), 0.0) / static_cast<double>(runs.size()); }
  double p90() const { return runs[runs.size() * 9 / 10]; }
};

absl::StatusOr<Measurement> Measure(const Model& model, const Inputs& inputs, const BenchOptions& options,
                                    Workspace& workspace) {
  Measurement result{DescribeInputs(model, inputs)};
  const Clock::time_point compile_start = Clock::now();
  workspace.backend_options.warms_up = true;
  ABSL_ASSIGN_OR_RETURN(const Executable executable, workspace.Compile(model));
  // The caller's buffers, to which every run writes.
  std::vector<Datum> outputs;
  ABSL_RETURN_IF_ERROR(executable.Prepare(inputs, &outputs));
  result.compile = Milliseconds(Clock::now() - compile_start);

  const Progress progress("Timing");
  const auto time_run = [&]() -> absl::StatusOr<double> {
    const Clock::time_point start = Clock::now();
    ABSL_RETURN_IF_ERROR(executable.RunInto(inputs, outputs));
    return Milliseconds(Clock::now() - start);
  };
  ABSL_ASSIGN_OR_RETURN(result.first_run, time_run());
  for (const auto end = Clock::now() + kWarmUpTime; Clock::now() < end;) ABSL_RETURN_IF_ERROR(time_run().status());
  const Clock::time_point end = Clock::now() + kDefaultTime;
  while (std::ssize(result.runs) < options.runs.value_or(Clock::now() < end ? kMostRuns : kFewestRuns)) {
    ABSL_ASSIGN_OR_RETURN(const double time, time_run());
    result.runs.push_back(time);
  }
  std::ranges::sort(result.runs);

  // Reading the clock at each step takes time, so these are other runs.
  Profile profile;
  const bool profiles = options.profiles() || workspace.recording();
  for (size_t i = 0; profiles && i < result.runs.size(); ++i) {
    profile.clear();
    const Clock::time_point start = Clock::now();
    ABSL_RETURN_IF_ERROR(executable.RunInto(inputs, outputs, &profile));
    result.profile.AddRun(start, Clock::now(), profile);
  }
  if (options.profiles_ops || options.profiles_steps) {
    // The profile is worth having without them, as where the probes do not fit the device.
    const absl::Status status = result.profile.MeasureLimits(workspace.MakeBackend());
    if (!status.ok()) Warn(absl::StrCat("the limits could not be measured: ", status.message()));
  }
  return result;
}

void Report(const Measurement& result, const BenchOptions& options, const Workspace& workspace) {
  const std::pair<std::string, double> times[] = {{"median", result.median()},  {"mean", result.mean()},
                                                  {"min", result.runs.front()}, {"p90", result.p90()},
                                                  {"max", result.runs.back()},  {"first_run", result.first_run},
                                                  {"load", result.load},        {"compile", result.compile}};
  if (workspace.json) {
    Json::Object report = {
        {"backend", workspace.backend().name}, {"inputs", result.inputs}, {"runs", result.runs.size()}};
    for (const auto& [name, time] : times) report.emplace_back(name + "_ms", time);
    if (options.profiles_ops || options.profiles_steps) report.emplace_back("profile", result.profile.ToJson());
    workspace.AddObservations(report);
    return Print(Json(report).ToString());
  }
  Print(absl::StrCat(FormatCount(std::ssize(result.runs)), " runs on ", workspace.backend().name, " with ",
                     result.inputs));
  Table table({"", ">ms"});
  for (const auto& [name, time] : times)
    table.Add({name == "first_run" ? "first run" : name, FormatMilliseconds(time)});
  table.Print();
  if (options.profiles_steps) result.profile.PrintSteps();
  if (options.profiles_ops) result.profile.PrintOps();
}

}  // namespace

absl::Status BenchCommand(const CommandLine& line, Workspace& workspace) {
  BenchOptions options;
  ABSL_RETURN_IF_ERROR(line.Parse({
      {"Options",
       {
           ModelFlag(options.path),
           {"--runs", &options.runs, "N", "The default is as many as take two seconds.", 1, 100'000'000},
           {"--profile", &options.profiles_ops, "", "Adds a table of the time in each op, and its share of the limit."},
           {"--profile-steps", &options.profiles_steps, "", "Adds a table of the time and the kernel of each step."},
           {"--trace", Destination{&options.trace_file}, "FILE.json", "Writes the first runs' steps for Perfetto."},
           workspace.PrecisionFlag(),
           workspace.ReportFlag(),
           workspace.JsonFlag(),
       }},
      workspace.inputs.Flags(),
      workspace.BackendFlags(),
      workspace.interface.Flags(),
      workspace.PipelineFlags(),
      workspace.DebugFlags(),
  }));
  ABSL_RETURN_IF_ERROR(workspace.Assemble());
  const Clock::time_point load_start = Clock::now();
  ABSL_ASSIGN_OR_RETURN(const Model* model, workspace.Load(options.path));
  const double load = Milliseconds(Clock::now() - load_start);
  absl::StatusOr<Measurement> result;
  const auto measure = [&](const Inputs& inputs) {
    result = Measure(*model, inputs, options, workspace);
    return result.status();
  };
  ABSL_RETURN_IF_ERROR(WithContext(Quoted(options.path),
                                   WithInputs(*model, workspace.inputs, workspace.limit_options.limits(), measure)));
  result->load = load;
  if (!options.trace_file.empty()) {
    ABSL_RETURN_IF_ERROR(WriteFile(options.trace_file, result->profile.ToTrace().ToString()));
  }
  if (report::Recording* recording = workspace.recording()) {
    for (const ProfileSummary::Row& row : result->profile.steps()) {
      recording->profile.push_back({row.step, row.total / static_cast<double>(result->runs.size())});
    }
  }
  Report(*result, options, workspace);
  return absl::OkStatus();
}

}  // namespace graphopt::cli
