// graph-opt run: compiles a model and runs it once.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "ir/onnx/encoding/data_set.h"
#include "ir/types/numeric.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/data/inputs.h"

namespace graphopt::cli {
namespace {

constexpr int64_t kElementsShown = 4;

// Of the elements that are numbers.
struct Summary {
  explicit Summary(const Datum& datum);

  int64_t count = 0;
  int64_t nans = 0;
  double min = HUGE_VAL;
  double max = -HUGE_VAL;
  double mean = 0;
  std::string first;
};

Summary::Summary(const Datum& datum) {
  const auto* tensor = std::get_if<Tensor>(&datum);
  if (!tensor) return;
  const bool is_text = tensor->dtype() == DType::kString;
  if (!is_text && !IsNumeric(tensor->dtype())) return;
  for (int64_t i = 0; i < std::min(tensor->num_elements(), kElementsShown); ++i) {
    if (is_text) {
      absl::StrAppend(&first, Quoted(tensor->values<std::string>()[i]), " ");
    } else if (IsFloat(tensor->dtype())) {
      absl::StrAppendFormat(&first, "%.4g ", tensor->DoubleAt(i));
    } else if (IsUnsigned(tensor->dtype())) {
      absl::StrAppend(&first, static_cast<uint64_t>(tensor->IntAt(i)), " ");
    } else {
      absl::StrAppend(&first, tensor->IntAt(i), " ");
    }
  }
  if (tensor->num_elements() > kElementsShown) first += "...";
  if (is_text) return;
  for (const double value : tensor->ToDoubles()) {
    ++(std::isnan(value) ? nans : count);
    if (std::isnan(value)) continue;
    min = std::min(min, value);
    max = std::max(max, value);
    mean += value;
  }
  if (count > 0) mean /= static_cast<double>(count);
}

void PrintOutputs(const std::vector<std::string>& names, const std::vector<Datum>& outputs) {
  Table table({"output", "type", ">min", ">mean", ">max", "elements"});
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Summary summary(outputs[i]);
    const auto number = [&](double value) { return summary.count > 0 ? absl::StrFormat("%.4g", value) : ""; };
    table.Add({names[i], TypeOf(outputs[i]).ToString(), number(summary.min), number(summary.mean), number(summary.max),
               summary.first + (summary.nans > 0 ? absl::StrCat(" (", summary.nans, " are NaN)") : "")});
  }
  table.Print();
}

Json ToJson(const std::vector<std::string>& names, const std::vector<Datum>& outputs) {
  Json::Array items;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Summary summary(outputs[i]);
    Json::Object item = {{"name", names[i]}, {"type", TypeOf(outputs[i]).ToString()}, {"nans", summary.nans}};
    if (summary.count > 0)
      item.insert(item.end(), {{"min", summary.min}, {"mean", summary.mean}, {"max", summary.max}});
    items.emplace_back(item);
  }
  return items;
}

}  // namespace

absl::Status RunCommand(const CommandLine& line, Workspace& workspace) {
  std::string path;
  std::string output_folder;
  ABSL_RETURN_IF_ERROR(line.Parse({
      {"Options",
       {
           ModelFlag(path),
           {"--output-dir", &output_folder, "DIR", "Writes output_K.pb, in the order of the model's outputs."},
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
  ABSL_ASSIGN_OR_RETURN(const Model* model, workspace.Load(path));

  std::string described_inputs;
  std::vector<Datum> outputs;
  const auto run = [&](const Inputs& inputs) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const Executable executable, workspace.Compile(*model));
    const Progress progress("Running");
    described_inputs = DescribeInputs(*model, inputs);
    return executable.RunInto(inputs, outputs);
  };
  ABSL_RETURN_IF_ERROR(
      WithContext(Quoted(path), WithInputs(*model, workspace.inputs, workspace.limit_options.limits(), run)));
  if (!output_folder.empty()) ABSL_RETURN_IF_ERROR(WriteOutputFiles(output_folder, *model, outputs));

  if (workspace.json) {
    Json::Object report = {{"backend", workspace.backend().name},
                           {"inputs", described_inputs},
                           {"outputs", ToJson(model->graph->output_names(), outputs)}};
    workspace.AddObservations(report);
    Print(Json(report).ToString());
  } else {
    Print(absl::StrCat("Ran on ", workspace.backend().name, " with ", described_inputs));
    PrintOutputs(model->graph->output_names(), outputs);
  }
  return absl::OkStatus();
}

}  // namespace graphopt::cli
