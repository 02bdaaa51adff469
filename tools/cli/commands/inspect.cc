// graph-opt inspect: what is in a model.
#include <algorithm>

#include "graphopt/ir/ops/core.h"
#include "ir/eval/work.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/flags/peer_flags.h"
#include "tools/cli/output/census.h"

namespace graphopt::cli {
namespace {

constexpr size_t kLargestShown = 5;

struct LargeTensor {
  std::string name;
  std::string type;
  int64_t bytes;
};

struct Inspection {
  explicit Inspection(const Model& model);

  Census census;
  std::map<std::string, Dim> flops_by_op;
  Dim flops;
  std::vector<LargeTensor> constants;
  // Among the results whose size is static.
  std::vector<LargeTensor> results;
};

void KeepIfLarge(std::vector<LargeTensor>& largest, const Value& value) {
  const Type& type = value.type();
  if (!type.is_ranked() || !type.is_static()) return;
  const int64_t bytes = CountElements(type.sizes()).value_or(0) * ElementSize(type.dtype);
  largest.insert(std::ranges::upper_bound(largest, bytes, std::greater(), &LargeTensor::bytes),
                 {value.name(), type.ToString(), bytes});
  if (largest.size() > kLargestShown) largest.pop_back();
}

Inspection::Inspection(const Model& model) : census(model) {
  for (const Value* input : model.graph->inputs()) {
    if (model.defaults.contains(input->name())) KeepIfLarge(constants, *input);
  }
  Walk(*model.graph, [&](const Node& node) {
    for (const Value* result : node.results()) KeepIfLarge(node.Is<ops::Constant>() ? constants : results, *result);
    const Dim own = MultiplyAdds(node) * 2;
    if (own == 0) return;
    flops_by_op[OpName(node)] = flops_by_op[OpName(node)] + own;
    flops = flops + own;
  });
}

std::string FormatFlops(const Dim& flops) {
  constexpr size_t kLongestFormula = 60;
  if (flops.is_static()) return FormatLarge(static_cast<double>(flops.value()));
  return flops.is_named() && flops.ToString().size() <= kLongestFormula ? flops.ToString() : "dynamic";
}

void PrintLargest(const std::string& title, const std::vector<LargeTensor>& tensors) {
  Table table({title, "type", ">size"});
  for (const LargeTensor& tensor : tensors) table.Add({tensor.name, tensor.type, FormatBytes(tensor.bytes)});
  table.Print();
}

void PrintInspection(const Model& model, const Inspection& inspection) {
  const Census& census = inspection.census;
  Print(absl::StrCat("opset ", model.opset, ", ", FormatCount(census.nodes), " nodes, ", FormatCount(census.parameters),
                     " parameters in ", FormatBytes(census.constant_bytes), "\nFLOPs: ", FormatFlops(inspection.flops),
                     inspection.flops.is_static() ? "" : " (--input-shape pins the sizes)"));
  Table interface({"interface", "name", "type"});
  for (const Port& port : InterfaceOf(model)) interface.Add({port.role, port.name, port.type.ToString()});
  interface.Print();
  Table ops({"op", ">nodes", ">FLOPs"});
  for (const auto& [name, count] : census.ops) {
    const auto flops = inspection.flops_by_op.find(name);
    ops.Add({name, FormatCount(count), flops == inspection.flops_by_op.end() ? "" : FormatFlops(flops->second)});
  }
  ops.Print();
  PrintLargest("largest constants", inspection.constants);
  PrintLargest("largest results", inspection.results);
}

Json ToJson(const std::vector<LargeTensor>& tensors) {
  Json::Array items;
  for (const auto& [name, type, bytes] : tensors) {
    items.emplace_back(Json::Object{{"name", name}, {"type", type}, {"bytes", bytes}});
  }
  return items;
}

Json ToJson(const Model& model, const Inspection& inspection) {
  Json::Array inputs;
  Json::Array outputs;
  for (const Port& port : InterfaceOf(model)) {
    Json::Object item = {{"name", port.name}, {"type", port.type.ToString()}};
    if (port.role == "default") item.emplace_back("has_default", true);
    (port.role == "output" ? outputs : inputs).emplace_back(item);
  }
  Json::Object report = inspection.census.ToJson();
  const Dim& flops = inspection.flops;
  report.insert(report.begin(), {{"opset", model.opset}, {"inputs", inputs}, {"outputs", outputs}});
  report.insert(report.end(), {{"flops", flops.is_static() ? Json(flops.value()) : Json(flops.ToString())},
                               {"largest_constants", ToJson(inspection.constants)},
                               {"largest_results", ToJson(inspection.results)}});
  return report;
}

}  // namespace

absl::Status InspectCommand(const CommandLine& line, Workspace& workspace) {
  std::string first;
  std::vector<std::string> paths;
  bool dumps_table = false;
  ABSL_RETURN_IF_ERROR(line.Parse({
      {"Options",
       {ModelFlag(first),
        {"more", &paths, "", "Further models, shown one after another."},
        workspace.PluginFlag(),
        workspace.DotFlag(),
        workspace.JsonFlag()}},
      workspace.interface.Flags(),
      {"", {{"--dump-to-disk", &dumps_table}}},
  }));
  if (!paths.empty() && (workspace.json || !workspace.debug_options.dot_file.empty())) {
    return WrongUsage("--json and --dot are for one model");
  }
  if (dumps_table) WarnOfIdleFlag("--dump-to-disk", "to list the nodes, write the model to a file named *.onnxtxt");
  paths.insert(paths.begin(), first);
  ABSL_RETURN_IF_ERROR(workspace.Assemble());
  for (const std::string& path : paths) {
    ABSL_ASSIGN_OR_RETURN(const Model* model, workspace.Load(path));
    ABSL_RETURN_IF_ERROR(workspace.Draw(*model->graph));
    const Inspection inspection(*model);
    workspace.Report(ToJson(*model, inspection), [&] {
      if (paths.size() > 1) Print(absl::StrCat(&path == paths.data() ? "" : "\n", Quoted(path)));
      PrintInspection(*model, inspection);
    });
  }
  return absl::OkStatus();
}

}  // namespace graphopt::cli
