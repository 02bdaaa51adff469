#include "tools/cli/commands/commands.h"

#include <algorithm>
#include <new>

#include "absl/strings/str_format.h"
#include "ir/support/guard.h"

namespace graphopt::cli {
namespace {

struct Command {
  std::string_view name;
  absl::Status (*run)(const CommandLine&, Workspace&);
  std::string_view summary;
  std::string_view examples;
};

// The first is the one that needs no name.
constexpr Command kCommands[] = {
    {"optimize", OptimizeCommand, "Simplifies an ONNX model, and reports what changed.",
     "  graph-opt model.onnx -o small.onnx --verify\n"
     "  graph-opt model.onnx small.onnx --input-shape image:1,3,224,224 --target-opset 23\n"
     "  graph-opt model.onnx --skip fold-batch-norm --dump-dir dumps\n"
     "  graph-opt model.onnx --explain fuse-unsqueeze-pad-squeeze\n"},
    {"quantize", QuantizeCommand,
     "Writes a model in 8 or 4 bits, and reports its size, its error and its worst layers.",
     "  graph-opt quantize resnet.onnx -o small.onnx --mode static --data-dir images\n"
     "  graph-opt quantize bert.onnx -o small.onnx --mode dynamic --data-dir texts --max-error 0.05\n"
     "  graph-opt quantize llama.onnx -o small.onnx --mode int4\n"},
    {"run", RunCommand, "Compiles a model, runs it once, and summarises the outputs.",
     "  graph-opt run model.onnx --input image=cat.npy --output-dir out\n"},
    {"bench", BenchCommand, "Times warm runs, from the caller's input buffers to its output buffers.",
     "  graph-opt bench model.onnx --threads 4 --profile\n"
     "  graph-opt bench model.onnx --runs 100 --trace trace.json\n"},
    {"test", TestCommand, "Runs folders in the layout of ONNX's backend tests.",
     "  graph-opt test cases/ --backend onednn --no-fallback\n"},
    {"check-device", CheckDeviceCommand, "Checks and times an OpenCL device, and prints a table in Markdown.",
     "  graph-opt check-device\n"
     "  graph-opt check-device resnet.onnx bert.onnx --device nvidia\n"},
    {"inspect", InspectCommand, "Shows a model's interface, ops, parameters, FLOPs and largest tensors.",
     "  graph-opt inspect model.onnx --input-shape ids:1,128\n"},
    {"diff", DiffCommand, "Compares the structure and the outputs of two models.",
     "  graph-opt diff model.onnx small.onnx\n"},
    {"bisect", BisectCommand, "Names the rewrite that changes the outputs, or the node that a backend gets wrong.",
     "  graph-opt bisect model.onnx -o reproducer\n"
     "  graph-opt bisect model.onnx --backend onednn\n"},
    {"grad", GradCommand, "Writes a model that gives the loss and its gradients, in standard ONNX ops.",
     "  graph-opt grad model.onnx -o gradients.onnx\n"
     "  graph-opt grad model.onnx -o saliency.onnx --loss score --wrt image\n"},
    {"train", TrainCommand, "Trains or fine-tunes a model, and writes it ready for inference.",
     "  graph-opt train classifier.onnx --criterion cross-entropy --data-dir train.npz -o tuned.onnx\n"
     "  graph-opt train model.onnx --data-dir data --batch-size 64 --epochs 10 --shuffle -o trained.onnx\n"
     "  mpirun -n 4 graph-opt train model.onnx --data-dir data --batch-size 256 -o trained.onnx\n"},
    {"list", ListCommand, "Lists what this build has.", "  graph-opt list rules\n"},
};

std::string Overview() {
  std::string text = "Commands (graph-opt COMMAND --help shows the flags of each):\n";
  for (const Command& command : kCommands) absl::StrAppendFormat(&text, "  %-14s%s\n", command.name, command.summary);
  return text +
         "\nExit status: 0 done, 1 input refused, 2 wrong usage, 3 outputs differ, 4 a pass broke the graph.\n"
         "graph-opt --version prints the version.\n\n";
}

}  // namespace

std::string_view Version() { return GRAPHOPT_VERSION; }

absl::Status Dispatch(std::vector<std::string> arguments, Workspace& workspace) try {
  const std::string first = arguments.empty() ? "" : arguments.front();
  if (first == "--version" || first == "-v") {
    Print(absl::StrCat("graph-opt ", Version()));
    return absl::OkStatus();
  }
  const Command* command = std::ranges::find(kCommands, first, &Command::name);
  CommandLine line{.name = "graph-opt"};
  if (command == std::end(kCommands)) {
    // onnxslim has a flag for that command.
    command =
        std::erase(arguments, "--inspect") > 0 ? std::ranges::find(kCommands, "inspect", &Command::name) : kCommands;
    line.footer = Overview();
  } else {
    absl::StrAppend(&line.name, " ", first);
    arguments.erase(arguments.begin());
  }
  line.summary = command->summary;
  absl::StrAppend(&line.footer, "Examples:\n", command->examples);
  line.arguments = std::move(arguments);
  line.shared = {workspace.limit_options.Flags()};
  absl::Status status = command->run(line, workspace);
  status.Update(workspace.WriteReport(status));
  workspace.PrintObservations();
  return status;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("there is not enough memory; try smaller inputs, with --input-shape");
} catch (...) {
  return Caught("go on");
}

}  // namespace graphopt::cli
