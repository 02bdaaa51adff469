// What a user adds to this library, and the shared libraries that bring it into the graph-opt command:
//
//   GRAPHOPT_PLUGIN(extensions) { extensions.rules.push_back(MyRule()); }
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graphopt/ir/op_registry.h"
#include "graphopt/lowering/backend.h"

namespace graphopt {

struct Extensions {
  // `threads` is 0 unless the user chose a number.
  using BackendFactory = std::function<std::shared_ptr<const Backend>(int threads)>;

  // For loading models and rule files.
  OpRegistry ops = OpRegistry::Builtin();
  Rules rules;
  std::vector<Pass> passes;
  // By name.
  std::map<std::string, BackendFactory> backends;

  // `pipeline` with `rules`, as the pass "user-rules", ahead of each of its passes that apply rules, so that none of
  // those takes a pattern apart first. `passes` run once each, at the end.
  Pipeline AddedTo(Pipeline pipeline) const;
};

// Lets the plug-in add to `extensions`. The library is never unloaded.
absl::Status LoadPlugin(const std::filesystem::path& path, Extensions& extensions);

// Goes up whenever a public header changes in a way that a compiled plug-in would notice.
inline constexpr int kPluginVersion = 2;

// What GRAPHOPT_PLUGIN exports, as `graphopt_plugin`.
struct PluginEntry {
  // The first field in every version.
  int version;
  void (*extend)(Extensions&);
};

}  // namespace graphopt

// Starts the definition of a function whose parameter, of this name, is an Extensions&. Use it once in a library.
#define GRAPHOPT_PLUGIN(extensions)                                                      \
  static void GraphOptExtend(graphopt::Extensions&);                                     \
  extern "C" [[gnu::visibility("default")]] const graphopt::PluginEntry graphopt_plugin{ \
      /* NOLINT */                                                                       \
      graphopt::kPluginVersion, GraphOptExtend};                                         \
  static void GraphOptExtend(graphopt::Extensions& extensions)
