// graph-opt check-device: holds an OpenCL device against the CPU backend, and times both.
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "graphopt/backends/onednn.h"
#include "graphopt/backends/opencl.h"
#include "passes/checking/tolerance.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/measuring/device_cases.h"
#include "tools/cli/measuring/probe.h"
#include "tools/cli/measuring/roofline.h"

namespace graphopt::cli {
namespace {

std::string AsMarkdown(std::string_view text) {
  constexpr std::string_view kMarkup = "\\|`*_<>[]&~";
  std::string escaped;
  for (const char c : Printable(text)) {
    if (absl::StrContains(kMarkup, c)) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

// Times are in milliseconds.
struct DeviceFigures {
  double call = NAN;
  double kernels = NAN;
  double limit = NAN;
  double cpu = NAN;
  int64_t fallbacks = 0;
};

class DeviceCheck {
 public:
  explicit DeviceCheck(Workspace& workspace) : workspace_(workspace), device_(workspace.MakeBackend()) {}

  // A case that fails does not stop the others.
  void Try(std::string_view name, const absl::StatusOr<Model>& model) {
    const Progress progress(name);
    DeviceFigures figures;
    const auto measure = [&](const Inputs& inputs) { return Measure(*model, inputs, figures); };
    const absl::Status status =
        model.ok() ? WithInputs(*model, {}, workspace_.limit_options.limits(), measure) : model.status();
    if (ExitStatus(status) > ExitStatus(worst_)) worst_ = WithContext(name, status);
    cases_.emplace_back(Json::Object{{"case", name},
                                     {"passed", status.ok()},
                                     {"reason", status.message()},
                                     {"call_ms", figures.call},
                                     {"kernels_ms", figures.kernels},
                                     {"limit_ms", figures.limit},
                                     {"cpu_ms", figures.cpu},
                                     {"fallbacks", figures.fallbacks}});
    if (workspace_.json) return;
    const std::string cells =
        status.ok() ? CellsOf(figures) : absl::StrCat("**FAILS:** ", AsMarkdown(status.message()), " | | | |");
    Print(absl::StrCat("| ", AsMarkdown(name), " | ", cells, " |"));
    std::fflush(stdout);
  }

  const Json::Array& cases() const { return cases_; }
  const absl::Status& worst() const { return worst_; }

 private:
  static std::string CellsOf(const DeviceFigures& figures) {
    return absl::StrFormat("right%s | %s | %s | %.0f%% | %s",
                           figures.fallbacks > 0 ? absl::StrCat(", with ", figures.fallbacks, " on the host") : "",
                           FormatMilliseconds(figures.call), FormatMilliseconds(figures.kernels),
                           figures.kernels > 0 ? 100 * figures.limit / figures.kernels : 0,
                           FormatMilliseconds(figures.cpu));
  }

  absl::Status Measure(const Model& model, const Inputs& inputs, DeviceFigures& figures) const {
    ABSL_ASSIGN_OR_RETURN(const BestRun cpu, RunBest(model, OnednnBackend(), inputs));
    ABSL_ASSIGN_OR_RETURN(const BestRun device, RunBest(model, device_, inputs));
    for (size_t i = 0; i < cpu.outputs.size(); ++i) {
      const Comparison comparison = CompareAtScale(device.outputs[i], cpu.outputs[i], PrecisionOf(*model.graph));
      if (comparison.mismatch.empty()) continue;
      return OutputsDiffer("output ", Quoted(model.graph->output_names()[i]), ": ", comparison.mismatch);
    }
    std::vector<StepInfo> steps;
    for (const StepTime& time : device.profile) {
      if (!IsTransfer(*time.step)) steps.push_back(*time.step);
    }
    ABSL_ASSIGN_OR_RETURN(const Roofline roofline, Roofline::Measure(device_, steps));
    figures = {.call = device.call * 1e3, .kernels = device.steps * 1e3, .limit = 0, .cpu = cpu.call * 1e3};
    for (const StepInfo& step : steps) {
      figures.limit += roofline.FloorOf(step).limit() * 1e3;
      figures.fallbacks += step.fallback.empty() ? 0 : 1;
    }
    return absl::OkStatus();
  }

  Workspace& workspace_;
  std::shared_ptr<const Backend> device_;
  Json::Array cases_;
  absl::Status worst_;
};

}  // namespace

absl::Status CheckDeviceCommand(const CommandLine& line, Workspace& workspace) {
  std::vector<std::string> paths;
  ABSL_RETURN_IF_ERROR(line.Parse({
      {"Options",
       {
           {"models", &paths, "", "Tries these in place of the built-in cases."},
           workspace.DeviceFlag(),
           workspace.JsonFlag(),
       }},
  }));
  workspace.backend_options.name = "opencl";
  ABSL_RETURN_IF_ERROR(workspace.Assemble());
  ABSL_ASSIGN_OR_RETURN(const OpenClDevice device, FindOpenClDevice(workspace.backend_options.device));
  if (!workspace.json) {
    Print(absl::StrCat("graph-opt ", Version(), " on ", AsMarkdown(device.name), " (", AsMarkdown(device.platform),
                       "):\n\n", "| case | result | call ms | kernels ms | of their limit | CPU backend ms |\n",
                       "| --- | --- | ---: | ---: | ---: | ---: |"));
  }
  DeviceCheck check(workspace);
  for (const std::string& path : paths) check.Try(path, workspace.Read(path));
  if (paths.empty()) {
    for (const auto& [name, graph] : kDeviceCases) check.Try(name, ProbeModel(graph));
  }
  if (workspace.json) Print(Json(Json::Object{{"device", device.name}, {"cases", check.cases()}}).ToString());
  return check.worst();
}

}  // namespace graphopt::cli
