#include "backends/toolchain.h"

#include <algorithm>

#include "graphopt/backends/opencl.h"
#include "graphopt/backends/reference.h"
#include "graphopt/passes/pipelines.h"
#include "graphopt/passes/rule_file.h"
#include "lowering/passes.h"
#include "lowering/training/step_model.h"
#include "passes/manager/selection.h"

namespace graphopt {

absl::StatusOr<Toolchain> Toolchain::Load(const ExtensionOptions& options, const BuiltinBackendOptions& builtin) {
  Toolchain tools;
  Extensions& extensions = tools.extensions_;
  // Plug-ins come first, since a rule file may use their ops.
  for (const std::string& path : options.plugins) ABSL_RETURN_IF_ERROR(LoadPlugin(path, extensions));
  for (const std::string& path : options.rule_files) {
    ABSL_ASSIGN_OR_RETURN(const Rules rules, LoadRules(path, extensions.ops));
    extensions.rules.insert(extensions.rules.end(), rules.begin(), rules.end());
  }
  if (options.extend) ABSL_RETURN_IF_ERROR(options.extend(extensions));
  tools.backends_ = {
      {"onednn", "Fast kernels for the CPU, from oneDNN and our own.",
       [builtin](int threads) { return OnednnBackend({threads, builtin.precision}); }},
      {"opencl", "Kernels for GPUs and other OpenCL 1.2 devices.",
       [builtin](int) { return OpenClBackend({builtin.opencl_device}); }},
      {"reference", "The reference interpreter: slow, and the oracle for the others.",
       [](int) { return ReferenceBackend(); }},
  };
  for (const auto& [added, make] : extensions.backends) {
    if (std::ranges::count(tools.backends_, added, &BackendEntry::name) > 0) {
      return Invalid("--plugin: there already is a backend ", Quoted(added), "; give the plug-in's another name");
    }
    tools.backends_.push_back({added, "From a plug-in.", make});
  }
  tools.pipeline_ = tools.whole_pipeline_ = extensions.AddedTo(DefaultPipeline());
  return tools;
}

absl::Status Toolchain::ChoosePipeline(const PipelineOptions& options) {
  Pipeline chosen = options.level == 0 ? Pipeline{} : whole_pipeline_;
  if (!options.passes.empty()) {
    absl::StatusOr<Pipeline> selected = SelectPasses(PassesOf(whole_pipeline_), options.passes);
    if (!selected.ok()) {
      return Invalid("--passes: ", selected.status().message(), " before lowering; see graph-opt list passes or rules");
    }
    chosen = *std::move(selected);
  }
  for (const std::string& name : options.skip) {
    if (HasPass(name) || HasRule(name)) continue;
    return Invalid("--skip: there is no pass or rule ", Quoted(name), "; see graph-opt list passes or rules");
  }
  pipeline_ = std::move(chosen);
  pass_options_ = {.skip = {options.skip.begin(), options.skip.end()}, .max_growth = options.max_growth};
  if (options.max_rewrites) pass_options_.max_rewrites = *options.max_rewrites;
  return absl::OkStatus();
}

absl::StatusOr<const BackendEntry*> Toolchain::FindBackend(std::string_view name) const {
  const auto found = name.empty() ? backends_.begin() : std::ranges::find(backends_, name, &BackendEntry::name);
  if (found == backends_.end()) return Invalid("there is no backend ", Quoted(name), "; see graph-opt list backends");
  return &*found;
}

std::vector<Pass> Toolchain::KnownPasses() const {
  Pipeline all = whole_pipeline_;
  all.insert(all.end(), pipeline_.begin(), pipeline_.end());
  all.push_back({TrainingPasses()});
  for (const BackendEntry& backend : backends_) all.push_back({LoweringPasses(*backend.make(1))});
  return PassesOf(all);
}

bool Toolchain::HasPass(const std::string& name) const {
  return std::ranges::count(KnownPasses(), name, &Pass::name) > 0;
}

bool Toolchain::HasRule(const std::string& name) const {
  // The rewrites of a pass that was added go by its name.
  if (std::ranges::count(extensions_.passes, name, &Pass::name) > 0) return true;
  return std::ranges::any_of(KnownPasses(),
                             [&](const Pass& pass) { return std::ranges::count(pass.rules, name, &Rule::name) > 0; });
}

}  // namespace graphopt
