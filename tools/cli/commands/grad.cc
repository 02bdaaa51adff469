// graph-opt grad: from a model with a loss to one that also gives its gradients.
#include "graphopt/ir/onnx.h"
#include "graphopt/passes/autodiff.h"
#include "graphopt/passes/surgery.h"
#include "ir/onnx/opsets/conformance.h"
#include "passes/graph/builtin.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/output/census.h"

namespace graphopt::cli {
namespace {

struct GradOptions {
  std::string input;
  std::string output;
  std::string loss;
  std::vector<std::string> wrt;
  SaveOptions save;
};

// The model's own, unless a gradient needs a newer op.
int LeastOpset(const Model& model) {
  int opset = model.opset;
  Walk(*model.graph, [&](const Node& node) {
    int needed = opset;
    while (needed <= kLatestOpset && !CheckExportable(node, needed).ok()) ++needed;
    if (needed <= kLatestOpset) opset = needed;
  });
  return opset;
}

// Returns the names of the trainable tensors.
absl::StatusOr<std::vector<std::string>> Differentiate(Model& model, const GradOptions& options, Workspace& workspace) {
  ABSL_ASSIGN_OR_RETURN(const std::string loss, ChooseLoss(model, options.loss));
  std::vector<std::string> other_outputs = model.graph->output_names();
  std::erase(other_outputs, loss);
  ABSL_RETURN_IF_ERROR(DropOutputs(model, other_outputs));
  const size_t num_inputs = model.graph->inputs().size();
  ABSL_ASSIGN_OR_RETURN(std::vector<std::string> trainable, LiftTrainable(model, loss, options.wrt));
  std::vector<std::string> lifted;
  for (const Value* input : model.graph->inputs().subspan(num_inputs)) lifted.push_back(input->name());

  PassManager manager(model, workspace.pass_options());
  ABSL_RETURN_IF_ERROR(manager.Run(workspace.pipeline()));
  ABSL_RETURN_IF_ERROR(manager.Run(Pipeline{{{AutodiffPass(loss, trainable), Required(DeadCodePass())}}}));
  ABSL_RETURN_IF_ERROR(manager.Run(workspace.pipeline()));
  ABSL_RETURN_IF_ERROR(manager.Run(SpellOutGradientsPass()).status());
  if (!workspace.pipeline().empty()) ABSL_RETURN_IF_ERROR(manager.Run(CsePass()).status());

  if (!lifted.empty()) ABSL_RETURN_IF_ERROR(FreezeInputs(model, lifted));
  ABSL_RETURN_IF_ERROR(SetOpset(model, LeastOpset(model)));
  ABSL_RETURN_IF_ERROR(workspace.Retarget(model));
  ABSL_RETURN_IF_ERROR(workspace.Draw(*model.graph));
  return trainable;
}

}  // namespace

absl::Status GradCommand(const CommandLine& line, Workspace& workspace) {
  GradOptions options;
  ABSL_RETURN_IF_ERROR(line.Parse({
      {"Options",
       {
           ModelFlag(options.input),
           {"-o,--output", Destination{&options.output}, "OUT", "Where the result goes. Without it, only a report."},
           {"--loss", &options.loss, "NAME", "The value to differentiate. The default is the only output."},
           {"--wrt", CommaSeparated{&options.wrt}, "A,B",
            "Initializers, inputs or patterns. The default is each float initializer, but for running statistics."},
           workspace.OpsetFlag(),
           {"--external-data", &options.save.external_data, "", "Puts the weights in OUT.data, as past 2 GiB."},
           workspace.ReportFlag(),
           workspace.JsonFlag(),
       }},
      workspace.interface.Flags(),
      workspace.PipelineFlags(),
      workspace.DebugFlags(),
  }));
  ABSL_RETURN_IF_ERROR(workspace.Assemble());
  ABSL_ASSIGN_OR_RETURN(Model* const model, workspace.Load(options.input));
  const Census before(*model);
  const Progress progress("Differentiating");
  const absl::StatusOr<std::vector<std::string>> trainable = Differentiate(*model, options, workspace);
  if (!trainable.ok()) return WithContext(Quoted(options.input), trainable.status());
  if (!options.output.empty()) ABSL_RETURN_IF_ERROR(SaveModel(*model, options.output, options.save));

  const Census after(*model);
  const std::vector<std::string>& names = model->graph->output_names();
  if (workspace.json) {
    Json::Object report = {{"loss", names.front()},
                           {"trainable", Json::Array(trainable->begin(), trainable->end())},
                           {"opset", int64_t{model->opset}},
                           {"before", before.ToJson()},
                           {"after", after.ToJson()}};
    workspace.AddObservations(report);
    if (!options.output.empty()) report.emplace_back("output", options.output);
    Print(Json(report).ToString());
    return absl::OkStatus();
  }
  SideBySide(before, after, "before", "after").Print();
  Table outputs({"output", "type"});
  for (size_t i = 0; i < names.size(); ++i) outputs.Add({names[i], model->graph->outputs()[i]->type().ToString()});
  outputs.Print();
  if (!options.output.empty()) Print(absl::StrCat("\nWrote ", Printable(options.output), ", in opset ", model->opset));
  return absl::OkStatus();
}

}  // namespace graphopt::cli
