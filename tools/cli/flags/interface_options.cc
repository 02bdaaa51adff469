#include "tools/cli/flags/interface_options.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "graphopt/passes/surgery.h"
#include "tools/cli/data/inputs.h"

namespace graphopt::cli {
namespace {

bool HasValue(const Graph& graph, const std::string& name) {
  const auto is_among = [&](absl::Span<Value* const> values) {
    return std::ranges::count(values, name, &Value::name) > 0;
  };
  return is_among(graph.inputs()) || std::ranges::count(graph.output_names(), name) > 0 ||
         std::ranges::any_of(graph.nodes(), [&](const Node& node) { return is_among(node.results()); });
}

// A comma separates names, unless the model has a name with that comma in it.
std::vector<std::string> SplitNames(const Graph& graph, const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (const std::string& list : lists) {
    if (HasValue(graph, list)) {
      names.push_back(list);
    } else {
      for (const std::string_view name : absl::StrSplit(list, ',')) names.emplace_back(name);
    }
  }
  return names;
}

}  // namespace

FlagGroup InterfaceOptions::Flags() {
  return {"Interface",
          {
              {"--input-shape", &shapes, "NAME:n,3,8,8", "Sets an input's dims: a number pins one, a name frees it."},
              {"--inputs", &inputs, "A,B", "Cuts the model so that these values are inputs."},
              {"--outputs", &outputs, "A,B", "Cuts the model so that these values are its outputs."},
              {"--drop-outputs", &dropped_outputs, "A,B", "Removes these outputs, and what only they need."},
              {"--freeze-defaults", &freeze_defaults, "", "Turns the inputs that have a default into constants."},
              {"--trust-dim-names", &trust_dim_names, "", "Takes input dims of one name to be equal."},
          }};
}

absl::StatusOr<bool> InterfaceOptions::ApplyTo(Model& model) const {
  const bool cuts = !inputs.empty() || !outputs.empty();
  if (cuts) {
    ABSL_RETURN_IF_ERROR(ExtractSubgraph(model, SplitNames(*model.graph, inputs), SplitNames(*model.graph, outputs)));
  }
  if (!dropped_outputs.empty()) ABSL_RETURN_IF_ERROR(DropOutputs(model, SplitNames(*model.graph, dropped_outputs)));
  if (freeze_defaults) ABSL_RETURN_IF_ERROR(FreezeInputs(model));
  if (!shapes.empty()) {
    ABSL_ASSIGN_OR_RETURN(const auto dims, ParseShapes(model, shapes));
    ABSL_RETURN_IF_ERROR(SetInputShapes(model, dims));
  }
  if (trust_dim_names) ABSL_RETURN_IF_ERROR(TrustDimNames(model));
  return cuts || trust_dim_names || !dropped_outputs.empty() || freeze_defaults || !shapes.empty();
}

}  // namespace graphopt::cli
