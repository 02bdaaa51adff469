// graph-opt list: what this build has.
#include <set>

#include "graphopt/backends/opencl.h"
#include "ir/ops/contrib/contrib.h"
#include "tools/cli/commands/commands.h"

namespace graphopt::cli {
namespace {

// The first row holds the titles.
using Rows = std::vector<std::vector<std::string>>;

Rows ListPasses(const Workspace& workspace) {
  Rows rows = {{"name", "description"}};
  for (const Pass& pass : workspace.toolchain().KnownPasses()) rows.push_back({pass.name, pass.description});
  return rows;
}

Rows ListRules(const Workspace& workspace) {
  Rows rows = {{"name", "pass", "description"}};
  std::set<std::pair<std::string, std::string>> seen;
  for (const Pass& pass : workspace.toolchain().KnownPasses()) {
    for (const Rule& rule : pass.rules) {
      if (seen.emplace(rule.name, rule.description).second) rows.push_back({rule.name, pass.name, rule.description});
    }
  }
  return rows;
}

Rows ListOps(const Workspace& workspace) {
  Rows rows = {{"name", "domain", "reference"}};
  for (const OpDef* def : workspace.toolchain().ops().All()) {
    std::vector<std::string> row = {std::string(def->info.name),
                                    std::string(def->info.domain.empty() ? "ai.onnx" : def->info.domain),
                                    def->evaluate ? "kernel" : (def->decompose ? "decomposition" : "")};
    if (row != rows.back()) rows.push_back(std::move(row));
  }
  for (const auto& [domain, name] : ops::ContribOpNames())
    rows.push_back(
        {std::string(name), domain.empty() ? "ai.onnx, of ONNX Runtime" : std::string(domain), "decomposition"});
  return rows;
}

Rows ListBackends(const Workspace& workspace) {
  Rows rows = {{"name", "description"}};
  for (const BackendEntry& backend : workspace.toolchain().backends())
    rows.push_back({backend.name, backend.description});
  return rows;
}

Rows ListDevices(const std::vector<OpenClDevice>& devices) {
  Rows rows = {{"device", "kind", "name", "platform", "memory"}};
  for (const auto& [name, platform, kind, memory_bytes] : devices) {
    rows.push_back({absl::StrCat(rows.size() - 1), kind, name, platform, FormatBytes(memory_bytes)});
  }
  return rows;
}

void PrintTable(const Rows& rows) {
  Table table(rows[0]);
  for (size_t row = 1; row < rows.size(); ++row) table.Add(rows[row]);
  table.Print();
}

Json ToJson(const Rows& rows) {
  Json::Array items;
  for (size_t row = 1; row < rows.size(); ++row) {
    Json::Object item;
    for (size_t column = 0; column < rows[0].size(); ++column) item.emplace_back(rows[0][column], rows[row][column]);
    items.emplace_back(item);
  }
  return items;
}

}  // namespace

absl::Status ListCommand(const CommandLine& line, Workspace& workspace) {
  std::string what;
  const std::string choices = "passes, rules, ops or backends";
  ABSL_RETURN_IF_ERROR(line.Parse(
      {{"Options",
        {{"WHAT", &what, "", choices}, workspace.RulesFlag(), workspace.PluginFlag(), workspace.JsonFlag()}}}));
  ABSL_RETURN_IF_ERROR(workspace.Assemble());
  Rows rows;
  if (what == "passes") rows = ListPasses(workspace);
  if (what == "rules") rows = ListRules(workspace);
  if (what == "ops") rows = ListOps(workspace);
  if (what == "backends") rows = ListBackends(workspace);
  if (rows.empty()) return WrongUsage("there is no list of ", Quoted(what), "; choose ", choices);
  const absl::StatusOr<std::vector<OpenClDevice>> devices =
      what == "backends" ? OpenClDevices() : std::vector<OpenClDevice>();
  const Rows device_rows = ListDevices(devices.value_or(std::vector<OpenClDevice>()));
  if (workspace.json) {
    Json::Object report = {{what, ToJson(rows)}};
    if (what == "backends") report.emplace_back("opencl_devices", ToJson(device_rows));
    Print(Json(report).ToString());
    return absl::OkStatus();
  }
  PrintTable(rows);
  if (what != "backends") return absl::OkStatus();
  Print(devices.ok() ? "\nDevices of opencl, for --device:" : absl::StrCat("\nopencl: ", devices.status().message()));
  if (devices.ok()) PrintTable(device_rows);
  return absl::OkStatus();
}

}  // namespace graphopt::cli
