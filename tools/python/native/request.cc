#include "tools/python/native/request.h"

#include "graphopt/ir/onnx.h"
#include "tools/cli/commands/commands.h"
#include "tools/python/native/arrays.h"
#include "tools/python/native/bindings.h"
#include "tools/python/native/extensions.h"
#include "tools/python/native/model.h"
#include "tools/report/page.h"

namespace graphopt::python {
namespace {

cli::Workspace::Source SourceOf(nb::handle model) {
  if (nb::isinstance<nb::bytes>(model)) {
    const auto bytes = nb::borrow<nb::bytes>(model);
    return [view = std::string_view(bytes.c_str(), bytes.size())](const OpRegistry& ops, const ModelLimits& limits) {
      return ModelFromBytes(std::string(view), ops, limits);
    };
  }
  const auto copy = std::make_shared<Model>(nb::cast<const HeldModel&>(model).Snapshot());
  return [copy](const OpRegistry& /*ops*/, const ModelLimits& /*limits*/) { return std::move(*copy); };
}

Datum CopyDatum(nb::handle value) {
  if (value.is_none()) return {};
  if (!nb::isinstance<nb::list>(value)) return CopyTensor(value);
  Sequence sequence;
  for (const nb::handle array : value) sequence.dtype = sequence.tensors.emplace_back(CopyTensor(array)).dtype();
  return sequence;
}

// Outputs that differ are a result, which comes with its report. Any other failure is raised.
nb::tuple RunCommand(nb::handle request) {
  cli::Workspace workspace;
  const std::vector<std::string> words = Unpack(request, workspace);
  workspace.debug_options.records = nb::cast<bool>(request.attr("records"));
  std::string page;
  Call call;
  const absl::Status status = call.Run([&] {
    absl::Status outcome = cli::Dispatch(words, workspace);
    if (workspace.debug_options.records && call.reported()) page = report::ToPage(*workspace.recording());
    return outcome;
  });
  if (!absl::IsDataLoss(status) || !call.reported()) Check(status);
  return nb::make_tuple(HeldModel(std::move(workspace.loaded().back())), ToStr(cli::Printable(status.message())),
                        ToStr(call.reported()->json), ToStr(call.reported()->text), ToStr(page));
}

}  // namespace

std::vector<std::string> Unpack(nb::handle request, cli::Workspace& workspace) {
  for (const auto [label, model] : nb::cast<nb::dict>(request.attr("models"))) {
    workspace.sources[StringOf(label)] = SourceOf(model);
  }
  for (const auto [name, value] : nb::cast<nb::dict>(request.attr("inputs"))) {
    workspace.inputs.data[StringOf(name)] = CopyDatum(value);
  }
  for (const nb::handle batch : request.attr("batches")) {
    std::map<std::string, Datum>& data = workspace.inputs.batches.emplace_back();
    for (const auto [name, value] : nb::cast<nb::dict>(batch)) data[StringOf(name)] = CopyDatum(value);
  }
  workspace.extension_options.extend = ExtensionsOf(request.attr("rules"), request.attr("passes"));
  return StringsOf(request.attr("words"));
}

absl::StatusOr<Model> ReadToCompile(std::vector<std::string> words, std::vector<cli::FlagGroup> flags,
                                    cli::Workspace& workspace) {
  std::string path;
  const cli::CommandLine line{.name = "graph-opt " + words.front(), .arguments = {words.begin() + 1, words.end()}};
  flags.insert(flags.end(), {{"", {cli::ModelFlag(path)}},
                             workspace.BackendFlags(),
                             workspace.interface.Flags(),
                             workspace.PipelineFlags(),
                             workspace.DebugFlags(),
                             workspace.limit_options.Flags()});
  ABSL_RETURN_IF_ERROR(line.Parse(std::move(flags)));
  ABSL_RETURN_IF_ERROR(workspace.Assemble());
  return workspace.Read(path);
}

void BindCommands(nb::module_& module) { module.def("run_command", RunCommand); }

}  // namespace graphopt::python
