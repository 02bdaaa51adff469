// graph-opt quantize: from a float32 model to one of 8 or 4 bits.
#include "graphopt/passes/quantize.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/passes/surgery.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/data/calibration.h"
#include "tools/cli/output/census.h"

namespace graphopt::cli {
namespace {

// `names` are in the order of the enumerators.
template <typename E>
absl::StatusOr<E> ParseChoice(std::string_view flag, std::string_view given,
                              const std::array<std::string_view, 3>& names) {
  const auto found = std::ranges::find(names, given);
  if (found != names.end()) return static_cast<E>(found - names.begin());
  return WrongUsage(flag, " is ", names[0], ", ", names[1], " or ", names[2],
                    given.empty() ? "" : ", not " + Quoted(given));
}

absl::StatusOr<double> ParsePositive(std::string_view flag, std::string_view text) {
  double number = 0;
  if (absl::SimpleAtod(text, &number) && number > 0) return number;
  return WrongUsage(flag, ": ", Quoted(text), " is not a number over 0");
}

struct QuantizeRequest {
  std::string path;
  std::string output;
  SaveOptions save;
  BatchOptions batches;
  QuantizeOptions options;

  absl::Status Parse(const CommandLine& line, Workspace& workspace) {
    std::string mode, ranges, percentile, max_error, folder;
    std::optional<int64_t> block_size;
    ABSL_RETURN_IF_ERROR(line.Parse({
        {"Options",
         {
             ModelFlag(path),
             {"-o,--output", Destination{&output}, "OUT", "Where the result goes. Without it, only a report."},
             {"--mode", &mode, "MODE", "static (int8, calibrated), dynamic (int8) or int4 (weights by blocks)."},
             {"--max-error", &max_error, "X", "Keeps layers wider until the outputs' relative error is at most X."},
             {"--keep-float32", CommaSeparated{&options.keep_float32}, "A,B", "Leaves these ops or nodes."},
             {"--ranges", &ranges, "HOW", "For static: least-error (the default), min-max or percentile."},
             {"--percentile", &percentile, "P", "For those ranges. The default is 99.99."},
             {"--block-size", &block_size, "N", "For int4: the weights that share a scale. The default is 32.", 16,
              256},
             workspace.OpsetFlag(),
             {"--external-data", &save.external_data, "", "Puts the weights in OUT.data, as past 2 GiB."},
             workspace.ThreadsFlag(),
             workspace.ReportFlag(),
             workspace.JsonFlag(),
         }},
        {"Data",
         {
             {"--data-dir", &folder, "DIR",
              "A test_data_set_N folder for each batch, or an <input>.npy for each input."},
             {"--batch-size", &batches.batch_size, "N", "For .npy files. The default is the model's, or 4.", 1},
             {"--test-input-shape", &workspace.inputs.shapes, "NAME:1,128",
              "Without data: the shape of a made-up input."},
         }},
        workspace.interface.Flags(),
        workspace.PipelineFlags(),
        workspace.DebugFlags(),
    }));
    using Mode = QuantizeOptions::Mode;
    using Ranges = QuantizeOptions::Ranges;
    batches.folder = folder;
    ABSL_ASSIGN_OR_RETURN(options.mode, ParseChoice<Mode>("--mode", mode, {"static", "dynamic", "int4"}));
    if (ranges.empty() && !percentile.empty()) ranges = "percentile";
    if (!ranges.empty()) {
      if (options.mode != Mode::kStatic) return WrongUsage("--ranges and --percentile need --mode static");
      ABSL_ASSIGN_OR_RETURN(options.ranges,
                            ParseChoice<Ranges>("--ranges", ranges, {"least-error", "min-max", "percentile"}));
    }
    if (!percentile.empty()) {
      if (options.ranges != Ranges::kPercentile) return WrongUsage("--percentile needs --ranges percentile");
      ABSL_ASSIGN_OR_RETURN(options.percentile, ParsePositive("--percentile", percentile));
    }
    if (!max_error.empty()) {
      ABSL_ASSIGN_OR_RETURN(options.max_error, ParsePositive("--max-error", max_error));
    }
    if (block_size && options.mode != Mode::kInt4) return WrongUsage("--block-size needs --mode int4");
    options.block_size = block_size.value_or(options.block_size);
    const bool needs_data = options.mode == Mode::kStatic || options.max_error;
    if (!needs_data || !folder.empty() || !workspace.inputs.batches.empty()) return absl::OkStatus();
    return WrongUsage(options.mode == Mode::kStatic ? "--mode static" : "--max-error",
                      " needs typical inputs to measure on; name their folder with --data-dir");
  }
};

Json LayersToJson(const QuantizeReport& report) {
  Json::Array layers;
  for (const auto& [name, ops, weights, effect, form, is_widened] : report.layers) {
    layers.emplace_back(Json::Object{{"name", name},
                                     {"ops", ops},
                                     {"weights", weights},
                                     {"effect", effect},
                                     {"form", form},
                                     {"widened", is_widened}});
  }
  return layers;
}

void PrintLayers(const QuantizeReport& report) {
  constexpr size_t kShown = 10;
  Table worst({"worst layers", "op", ">weights", ">error alone", "form"});
  for (const auto& layer : absl::MakeConstSpan(report.layers).subspan(0, kShown))
    if (layer.effect > 0)
      worst.Add({layer.name, layer.ops, FormatCount(layer.weights), absl::StrFormat("%.2g", layer.effect), layer.form});
  worst.Print();
  std::map<std::string, std::pair<int64_t, int64_t>> counts;
  for (const QuantizeReport::Layer& layer : report.layers)
    ++counts[layer.form].first, counts[layer.form].second += layer.weights;
  Table forms({"form", ">layers", ">weights"});
  for (const auto& [form, count] : counts) forms.Add({form, FormatCount(count.first), FormatCount(count.second)});
  forms.Print();
}

}  // namespace

absl::Status QuantizeCommand(const CommandLine& line, Workspace& workspace) {
  QuantizeRequest request;
  ABSL_RETURN_IF_ERROR(request.Parse(line, workspace));
  ABSL_RETURN_IF_ERROR(workspace.Assemble());
  ABSL_ASSIGN_OR_RETURN(Model* const model, workspace.Load(request.path));
  const Census before(*model);
  // The data is for the interface, which stays.
  const Model interface = model->Clone();
  ABSL_ASSIGN_OR_RETURN(const Calibration calibration,
                        OpenCalibration(interface, request.batches, workspace.inputs, workspace.limit_options.limits(),
                                        workspace.MakeCompiler()));
  if (!workspace.target_opset && model->opset < kLeastQuantizedOpset) workspace.target_opset = kLeastQuantizedOpset;
  ABSL_RETURN_IF_ERROR(WithContext(Quoted(request.path), workspace.Retarget(*model)));
  ABSL_RETURN_IF_ERROR(WithContext(Quoted(request.path), workspace.Optimize(*model)));

  const Progress progress("Quantizing");
  request.options.passes = workspace.pass_options();
  request.options.on_progress = Progress::Update;
  const absl::StatusOr<QuantizeReport> found =
      Quantize(*model, request.options, calibration.data, workspace.MakeCompiler());
  if (!found.ok()) return WithContext(Quoted(request.path), found.status());
  ABSL_RETURN_IF_ERROR(workspace.Draw(*model->graph));
  const Census after(*model);
  if (!request.output.empty()) ABSL_RETURN_IF_ERROR(SaveModel(*model, request.output, request.save));

  Json::Object report = {{"before", before.ToJson()},
                         {"after", after.ToJson()},
                         {"error", found->error},
                         {"measured_on", calibration.description},
                         {"layers", LayersToJson(*found)}};
  workspace.AddObservations(report);
  if (!request.output.empty()) report.emplace_back("output", request.output);
  workspace.Report(report, [&] {
    PrintLayers(*found);
    Print(absl::StrFormat("\nSize: %s to %s of constants (%.2f)\nError: %.3g of the outputs' norm, on %s",
                          FormatBytes(before.constant_bytes), FormatBytes(after.constant_bytes),
                          static_cast<double>(after.constant_bytes) / static_cast<double>(before.constant_bytes),
                          found->error, calibration.description));
    if (!request.output.empty()) Print("Wrote " + Printable(request.output));
  });
  return absl::OkStatus();
}

}  // namespace graphopt::cli
