// graph-opt diff: how two models differ, in structure and in outputs.
#include <algorithm>

#include "ir/onnx/export/weight_file.h"
#include "passes/manager/text_diff.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/output/census.h"
#include "tools/cli/output/verification.h"

namespace graphopt::cli {
namespace {

struct InterfaceChange {
  std::string what;
  // Empty where a model lacks it.
  std::string first;
  std::string second;
};

std::vector<InterfaceChange> CompareInterfaces(const Model& first, const Model& second) {
  std::vector<InterfaceChange> changes = {{"opset", absl::StrCat(first.opset), absl::StrCat(second.opset)}};
  std::map<std::string, size_t> places;
  for (const Model* model : {&first, &second}) {
    for (const Port& port : InterfaceOf(*model)) {
      const std::string what = absl::StrCat(port.role, " ", Quoted(port.name));
      if (places.try_emplace(what, changes.size()).second) changes.push_back({what});
      InterfaceChange& change = changes[places[what]];
      (model == &first ? change.first : change.second) = port.type.ToString();
    }
  }
  std::erase_if(changes, [](const InterfaceChange& change) { return change.first == change.second; });
  return changes;
}

// Outputs are compared by name, so both models need the same ones.
absl::StatusOr<Verification> CompareOutputs(const Model& first, const Model& second, const InputOptions& inputs,
                                            const ModelLimits& limits) {
  for (const auto& [one, other] : {std::pair(&first, &second), std::pair(&second, &first)}) {
    for (const std::string& name : one->graph->output_names()) {
      if (std::ranges::count(other->graph->output_names(), name) > 0) continue;
      return Verification{.mismatch = absl::StrCat("only one model has the output ", Quoted(name))};
    }
  }
  return CompareModels(first, second, inputs, limits);
}

}  // namespace

absl::Status DiffCommand(const CommandLine& line, Workspace& workspace) {
  std::string paths[2];
  bool shows_text = false;
  bool skips_outputs = false;
  ABSL_RETURN_IF_ERROR(line.Parse({
      {"Options",
       {
           {"A", &paths[0], "", "The model that the inputs are made for."},
           {"B", &paths[1], "", "The model to hold to it."},
           {"--text", &shows_text, "", "Also shows a diff of the two in ONNX's text syntax."},
           {"--no-run", &skips_outputs, "", "Compares only the structure."},
           {"--trust-dim-names", &workspace.interface.trust_dim_names, "", "Gives dims of one name only equal sizes."},
           workspace.PluginFlag(),
           workspace.JsonFlag(),
       }},
      workspace.inputs.Flags(),
  }));
  ABSL_RETURN_IF_ERROR(workspace.Assemble());
  ABSL_ASSIGN_OR_RETURN(const Model* first, workspace.Load(paths[0]));
  ABSL_ASSIGN_OR_RETURN(const Model* second, workspace.Load(paths[1]));
  const std::vector<InterfaceChange> changes = CompareInterfaces(*first, *second);
  std::string text;
  if (shows_text) {
    ABSL_ASSIGN_OR_RETURN(const std::string first_text, DumpText(*first, nullptr));
    ABSL_ASSIGN_OR_RETURN(const std::string second_text, DumpText(*second, nullptr));
    text = UnifiedDiff(first_text, second_text);
  }
  // The structure is worth showing even if the models cannot run.
  const absl::StatusOr<Verification> compared =
      skips_outputs ? Verification{}
                    : CompareOutputs(*first, *second, workspace.inputs, workspace.limit_options.limits());
  const Verification verification = compared.value_or(Verification{});
  Json::Array items;
  for (const auto& [what, a, b] : changes) items.emplace_back(Json::Object{{"what", what}, {"a", a}, {"b", b}});
  Json::Object report = {{"a", Census(*first).ToJson()}, {"b", Census(*second).ToJson()}, {"interface", items}};
  if (shows_text) report.emplace_back("text", text);
  if (!skips_outputs && compared.ok()) report.emplace_back("verification", ToJson(verification));
  if (compared.ok() || !workspace.json) {
    workspace.Report(report, [&] {
      Print(text);
      Table table({"interface", "A", "B"});
      for (const auto& [what, a, b] : changes) table.Add({what, a.empty() ? "none" : a, b.empty() ? "none" : b});
      table.Print();
      SideBySide(Census(*first), Census(*second), "A", "B").Print();
      PrintVerification(verification);
    });
  }
  if (!compared.ok()) return WithContext(Quoted(paths[0]) + " and " + Quoted(paths[1]), compared.status());
  if (verification.mismatch.empty()) return absl::OkStatus();
  return OutputsDiffer(Quoted(paths[1]), " differs from ", Quoted(paths[0]), ": ", verification.mismatch);
}

}  // namespace graphopt::cli
