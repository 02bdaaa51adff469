#include "tools/cli/workspace.h"

#include <algorithm>

#include "graphopt/ir/onnx.h"
#include "graphopt/passes/surgery.h"
#include "graphopt/passes/targets.h"
#include "ir/support/files.h"
#include "tools/cli/exit_status.h"
#include "tools/cli/output/console.h"
#include "tools/cli/output/dot.h"
#include "tools/cli/output/terminal.h"
#include "tools/report/page.h"

namespace graphopt::cli {
namespace {

class ProgressObserver final : public PassObserver {
 public:
  void BeforePass(const Pass& pass, const Model& /*model*/) override { Progress::Update("Running pass " + pass.name); }
};

// Of lowering, whose last graph the command never gets to hold.
class DrawingObserver final : public PassObserver {
 public:
  explicit DrawingObserver(const Workspace& workspace) : workspace_(&workspace) {}

  absl::Status AfterPass(const Pass& /*pass*/, const Model& model, bool changed) override {
    return std::exchange(is_first_, false) || changed ? workspace_->Draw(*model.graph) : absl::OkStatus();
  }

 private:
  const Workspace* workspace_;
  bool is_first_ = true;
};

}  // namespace

FlagGroup Workspace::PipelineFlags() {
  PipelineOptions& options = pipeline_options;
  return {"Rewrites",
          {
              {"-O,--level", &options.level, "0|1", "-O0 makes no optional rewrite. The default is -O1.", 0, 1},
              {"--passes", CommaSeparated{&options.passes}, "A,B", "Runs these passes or rules, once each, in order."},
              {"--skip", CommaSeparated{&options.skip}, "A,B", "Leaves out these passes or rules."},
              {"--max-rewrites", &options.max_rewrites, "N", "Stops after N rewrites."},
              {"--max-growth", Bytes{&options.max_growth}, "SIZE", "What folding may add to the constants, as in 4MB."},
              RulesFlag(),
              PluginFlag(),
          }};
}

Flag Workspace::DeviceFlag() {
  return {"--device", &backend_options.device, "DEVICE",
          "For opencl: a number from graph-opt list backends, or part of a name. The default is the first GPU."};
}

FlagGroup Workspace::BackendFlags() {
  BackendOptions& options = backend_options;
  return {"Backend",
          {
              {"--backend", &options.name, "NAME", "One of graph-opt list backends. The default is onednn."},
              DeviceFlag(),
              ThreadsFlag(),
              {"--no-fallback", &options.no_fallback, "", "Refuses a node that would run on the interpreter."},
          }};
}

FlagGroup Workspace::DebugFlags() {
  DebugOptions& options = debug_options;
  return {
      "Debugging",
      {
          {"--dump-dir", &options.dump_dir, "DIR", "Writes NNN-<pass>.onnxtxt for each pass that changed the graph."},
          {"--print-after", CommaSeparated{&options.print_after}, "A,B", "Prints the model after these passes."},
          {"--print-changed", &options.print_changed, "", "Prints a diff for each pass that changed the graph."},
          {"--time-passes", &options.time_passes, "", "Prints the time and the rewrites of each pass."},
          {"--explain", CommaSeparated{&options.explain}, "RULE", "Says at each node why the rule did not apply."},
          DotFlag(),
      }};
}

Flag Workspace::ThreadsFlag() {
  return {"--threads", &backend_options.threads, "N", "The default is one for each core.", 1, 1024};
}

Flag Workspace::PrecisionFlag() {
  return {"--precision", &backend_options.precision, "TYPE",
          "float32 (the default), or bfloat16 for the factors of products and convolutions."};
}

Flag Workspace::RulesFlag() {
  return {"--rules", &extension_options.rule_files, "FILE",
          "Adds rules: patterns and replacements in ONNX's text syntax."};
}

Flag Workspace::PluginFlag() {
  return {"--plugin", &extension_options.plugins, "LIB",
          "Adds the rules, passes, ops and backends of a shared library."};
}

Flag Workspace::OpsetFlag() {
  return {.names = "--target-opset",
          .target = &target_opset,
          .value = "N",
          .help = "The opset to write, or latest. The default is the model's.",
          .least = 1,
          .named_number = {"latest", kLatestOpset}};
}

Flag Workspace::DotFlag() {
  return {"--dot", Destination{&debug_options.dot_file}, "FILE", "Writes the last graph for Graphviz."};
}

Flag Workspace::ReportFlag() {
  return {"--report", Destination{&debug_options.report_file}, "FILE.html",
          "Writes a page that shows each pass and each rewrite."};
}

Flag Workspace::JsonFlag() { return {"--json", &json, "", "Prints one JSON object, and nothing else."}; }

absl::StatusOr<Precision> Workspace::ChoosePrecision() const {
  const std::string& name = backend_options.precision;
  if (name.empty() || name == "float32") return Precision::kFloat32;
  if (name != "bfloat16" && name != "emulated-bfloat16")
    return WrongUsage("--precision is float32, bfloat16 or emulated-bfloat16, not ", Quoted(name));
  if (!backend_options.name.empty() && backend_options.name != "onednn")
    return WrongUsage("--precision ", name, " needs --backend onednn");
  if (name != "bfloat16") return Precision::kEmulatedBfloat16;
  if (!CpuHasBfloat16()) Warn("this CPU has no instructions for bfloat16, so the model runs in float32");
  return Precision::kBfloat16;
}

absl::Status Workspace::Assemble() {
  ABSL_ASSIGN_OR_RETURN(const Precision precision, ChoosePrecision());
  ABSL_ASSIGN_OR_RETURN(toolchain_, Toolchain::Load(extension_options, {backend_options.device, precision}));
  const absl::StatusOr<const BackendEntry*> backend = toolchain_.FindBackend(backend_options.name);
  if (!backend.ok()) return WrongUsage(backend.status().message());
  backend_ = *backend;
  if (!backend_options.device.empty() && backend_->name != "opencl")
    return WrongUsage("--device needs --backend opencl");
  if (const absl::Status status = toolchain_.ChoosePipeline(pipeline_options); !status.ok())
    return WrongUsage(status.message());
  pass_options_ = toolchain_.pass_options();
  ABSL_ASSIGN_OR_RETURN(const std::optional<Target> target, target_options.ToTarget());
  has_target_ = target.has_value();
  if (target) pass_options_.target = *target;
  return AssembleObservers();
}

absl::Status Workspace::AssembleObservers() {
  const DebugOptions& options = debug_options;
  for (const std::string& name : options.print_after) {
    if (toolchain_.HasPass(name)) continue;
    return WrongUsage("--print-after: there is no pass ", Quoted(name), "; see graph-opt list passes");
  }
  for (const std::string& name : options.explain) {
    if (toolchain_.HasRule(name)) continue;
    return WrongUsage("--explain: there is no rule ", Quoted(name), "; see graph-opt list rules");
  }
  const TextSink sink = [stream = json ? stderr : stdout](std::string_view text) { Print(text, stream); };
  other_observers_.push_back(std::make_unique<ProgressObserver>());
  if (!options.print_after.empty()) other_observers_.push_back(PrintAfter(options.print_after, sink));
  if (options.print_changed) other_observers_.push_back(PrintChanges(sink));

  std::vector<PassObserver*>& observers = pass_options_.observers;
  observers.push_back(&statistics_);
  if (options.records || !options.report_file.empty()) observers.push_back(&recorder_.emplace());
  if (!options.explain.empty()) observers.push_back(&explanations_.emplace(options.explain));
  if (!options.dump_dir.empty()) observers.push_back(&dumper_.emplace(options.dump_dir));
  for (const auto& observer : other_observers_) observers.push_back(observer.get());
  return absl::OkStatus();
}

absl::StatusOr<Model> Workspace::Read(const std::string& path) {
  const Progress progress("Reading " + path);
  const auto source = sources.find(path);
  const ModelLimits limits = limit_options.limits();
  ABSL_ASSIGN_OR_RETURN(Model model, source == sources.end() ? LoadModel(path, toolchain_.ops(), limits)
                                                             : source->second(toolchain_.ops(), limits));
  if (recorder_) recording()->model = path;
  ABSL_RETURN_IF_ERROR(Dump("input", model));
  const absl::StatusOr<bool> changed = interface.ApplyTo(model, MakeCompiler());
  if (!changed.ok()) return WithContext(Quoted(path), changed.status());
  if (*changed) ABSL_RETURN_IF_ERROR(Dump("interface", model));
  return model;
}

absl::StatusOr<Model*> Workspace::Load(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(Model model, Read(path));
  return &models_.emplace_back(std::move(model));
}

absl::Status Workspace::Retarget(Model& model) {
  if (!target_opset && target_options.name.empty()) return absl::OkStatus();
  const int64_t opset = target_opset ? *target_opset : OpsetFor(model, pass_options_.target);
  ABSL_RETURN_IF_ERROR(SetOpset(model, static_cast<int>(std::min<int64_t>(opset, INT32_MAX))));
  return Dump("target-opset", model);
}

absl::Status Workspace::Optimize(Model& model) {
  const Progress progress("Optimizing");
  if (!has_target_) return PassManager(model, pass_options_).Run(pipeline());
  ABSL_RETURN_IF_ERROR(OptimizeFor(model, pass_options_, pipeline()));
  return Dump("target", model);
}

absl::Status Workspace::Conform(Model& model) const {
  return has_target_ ? graphopt::Conform(model, pass_options_.target) : absl::OkStatus();
}

std::shared_ptr<const Backend> Workspace::MakeBackend() const {
  return backend_->make(static_cast<int>(backend_options.threads.value_or(0)));
}

ModelCompiler Workspace::MakeCompiler() const {
  return [this](const Model& model) -> absl::StatusOr<ModelRunner> {
    ABSL_ASSIGN_OR_RETURN(
        const Executable executable,
        Executable::Compile(model, MakeBackend(), {.warms_up = false, .limits = limit_options.limits()}));
    return [executable](const std::vector<Datum>& inputs) { return executable.Run(inputs); };
  };
}

CompileOptions Workspace::MakeCompileOptions(bool is_observed) {
  CompileOptions options{.passes = pass_options_,
                         .pipeline = pipeline(),
                         .optimize = !pipeline().empty(),
                         .allow_fallback = !backend_options.no_fallback,
                         .warms_up = backend_options.warms_up,
                         .limits = limit_options.limits()};
  if (!is_observed) options.passes.observers.clear();
  if (is_observed && !debug_options.dot_file.empty()) {
    options.passes.observers.push_back(other_observers_.emplace_back(std::make_unique<DrawingObserver>(*this)).get());
  }
  if (is_observed && (dumper_ || recorder_)) {
    options.on_plan = [this](const PlanSummary& plan) {
      if (recorder_) recorder_->OnPlan(plan);
      if (!dumper_) return;
      const absl::Status status = dumper_->Write("plan", plan.ToString());
      if (!status.ok()) Warn(status.message());
    };
  }
  return options;
}

absl::StatusOr<Executable> Workspace::Compile(const Model& model, bool is_observed) {
  const Progress progress("Compiling");
  return Executable::Compile(model, MakeBackend(), MakeCompileOptions(is_observed));
}

absl::Status Workspace::Dump(std::string_view name, const Model& model) {
  if (recorder_) recorder_->AfterStep(name, model);
  return dumper_ ? dumper_->Write(name, model) : absl::OkStatus();
}

absl::Status Workspace::Draw(const Graph& graph) const {
  return debug_options.dot_file.empty() ? absl::OkStatus() : WriteFile(debug_options.dot_file, ToDot(graph));
}

absl::Status Workspace::WriteReport(const absl::Status& outcome) {
  if (!recorder_ || !recorder_->has_input()) return absl::OkStatus();
  recording()->failure = outcome.message();
  if (debug_options.report_file.empty()) return absl::OkStatus();
  const Progress progress("Writing " + debug_options.report_file);
  return WriteFile(debug_options.report_file, report::ToPage(*recording()));
}

void Workspace::Report(const Json& report, absl::FunctionRef<void()> print) const {
  if (Console* const console = Console::Innermost()) return console->Report(report, Captured(print));
  json ? Print(report.ToString()) : print();
}

void Workspace::AddObservations(Json::Object& report) const {
  report.emplace_back("rules", Json::Object(statistics_.rewrites().begin(), statistics_.rewrites().end()));
  if (debug_options.time_passes) {
    Json::Array passes;
    for (const auto& [name, runs, rewrites, time] : statistics_.passes()) {
      passes.emplace_back(
          Json::Object{{"name", name}, {"runs", runs}, {"rewrites", rewrites}, {"ms", Milliseconds(time)}});
    }
    report.emplace_back("passes", passes);
  }
  if (explanations_) {
    Json::Array misses;
    for (const auto& [rule, node, reason] : explanations_->misses()) {
      misses.emplace_back(Json::Object{{"rule", rule}, {"node", node}, {"reason", reason}});
    }
    report.emplace_back("misses", misses);
  }
}

void Workspace::PrintObservations() const {
  if (json || statistics_.passes().empty()) return;
  if (debug_options.time_passes) {
    Table table({"pass", ">runs", ">rewrites", ">ms"});
    for (const auto& [name, runs, rewrites, time] : statistics_.passes()) {
      table.Add({name, FormatCount(runs), FormatCount(rewrites), FormatMilliseconds(Milliseconds(time))});
    }
    table.Print();
  }
  for (const std::string& name : debug_options.explain) {
    const int64_t count = statistics_.rewrites().contains(name) ? statistics_.rewrites().at(name) : 0;
    std::string lines;
    for (const auto& [rule, node, reason] : explanations_->misses()) {
      if (rule == name) absl::StrAppend(&lines, "\n  ", node, ": ", Printable(reason));
    }
    Print(absl::StrCat("\n", name, " applied at ", count, count == 1 ? " node" : " nodes",
                       lines.empty() ? ", and missed none." : ", and not at:", lines));
  }
}

}  // namespace graphopt::cli
