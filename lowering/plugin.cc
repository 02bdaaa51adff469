#include "graphopt/lowering/plugin.h"

#include <dlfcn.h>

#include "absl/strings/strip.h"
#include "ir/support/guard.h"

namespace graphopt {
namespace {

absl::StatusOr<const PluginEntry*> FindEntry(const std::filesystem::path& path) {
  // Given a bare name, the loader would search the system's folders.
  std::error_code error;
  const std::filesystem::path file = std::filesystem::canonical(path, error);
  if (error) return absl::NotFoundError(error.message() + "; give the path of the plug-in's shared library");
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    return Invalid("it cannot be loaded: ", Quoted(absl::StripPrefix(dlerror(), file.string() + ": ")),
                   "; a plug-in is a shared library that is built against this version of GraphOpt");
  }
  const auto* entry = static_cast<const PluginEntry*>(dlsym(library, "graphopt_plugin"));
  if (!entry) return Invalid("it has no entry point; define one with GRAPHOPT_PLUGIN, from graphopt/lowering/plugin.h");
  if (entry->version != kPluginVersion) {
    return Unsupported("it was built for version ", entry->version, " of the plug-in interface, but this is version ",
                       kPluginVersion, "; build it again");
  }
  return entry;
}

}  // namespace

Pipeline Extensions::AddedTo(Pipeline pipeline) const {
  if (!rules.empty()) {
    const Pass user_rules = RewritePass("user-rules", "Applies the rules from --rules and --plugin.", rules);
    bool is_placed = false;
    for (Phase& phase : pipeline) {
      for (Pass& pass : std::exchange(phase.passes, {})) {
        if (!pass.rules.empty()) phase.passes.push_back(user_rules);
        is_placed |= !pass.rules.empty();
        phase.passes.push_back(std::move(pass));
      }
    }
    if (!is_placed) pipeline.insert(pipeline.begin(), Phase{{user_rules}});
  }
  if (!passes.empty()) pipeline.push_back({passes});
  return pipeline;
}

absl::Status LoadPlugin(const std::filesystem::path& path, Extensions& extensions) try {
  const std::string subject = "plug-in " + Quoted(path.string());
  const absl::StatusOr<const PluginEntry*> entry = FindEntry(path);
  if (!entry.ok()) return WithContext(subject, entry.status());
  try {
    (*entry)->extend(extensions);
  } catch (const std::exception& error) {
    return Invalid(subject, ": it failed with ", Quoted(error.what()));
  }
  return absl::OkStatus();
} catch (...) {
  return Caught("load the plug-in");
}

}  // namespace graphopt
