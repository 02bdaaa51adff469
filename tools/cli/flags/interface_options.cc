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

struct Names {
  std::vector<std::string> all;
  // Of those that were given as NAME:TYPE.
  std::map<std::string, DType> types;
};

// With onnxslim's spellings.
std::optional<DType> ParseType(std::string_view text) {
  if (text == "fp16") return DType::kFloat16;
  if (text == "fp32" || text == "float32") return DType::kFloat32;
  for (int number = 1; const std::optional<DType> dtype = DTypeFromNumber(number); ++number) {
    if (Name(*dtype) == text) return dtype;
  }
  return std::nullopt;
}

// A comma separates names and a colon brings a type, unless the model has a name with that sign in it.
Names SplitNames(const Graph& graph, const std::vector<std::string>& lists) {
  Names names;
  for (const std::string& list : lists) {
    const std::vector<std::string> items = absl::StrSplit(list, absl::MaxSplits(',', HasValue(graph, list) ? 0 : -1));
    for (const std::string& item : items) {
      const size_t colon = item.rfind(':');
      const auto dtype =
          colon == std::string::npos || HasValue(graph, item) ? std::nullopt : ParseType(item.substr(colon + 1));
      names.all.push_back(dtype ? item.substr(0, colon) : item);
      if (dtype) names.types[names.all.back()] = *dtype;
    }
  }
  return names;
}

absl::Status CutOut(Model& model, const Names& inputs, const Names& outputs) {
  ABSL_RETURN_IF_ERROR(ExtractSubgraph(model, inputs.all, outputs.all));
  return SetElementTypes(model, inputs.types, outputs.types);
}

}  // namespace

FlagGroup InterfaceOptions::Flags() {
  return {"Interface",
          {
              {"--input-shape", &shapes, "NAME:n,3,8,8", "Sets an input's dims: a number pins one, a name frees it."},
              {"--inputs", &inputs, "A,B", "Cuts the model so that these values are inputs. A:float16 converts one."},
              {"--outputs", &outputs, "A,B", "Cuts the model so that these values are its outputs."},
              {"--drop-outputs", &dropped_outputs, "A,B", "Removes these outputs, and what only they need."},
              {"--freeze-defaults", &freeze_defaults, "", "Turns the inputs that have a default into constants."},
              {"--trust-dim-names", &trust_dim_names, "", "Takes input dims of one name to be equal."},
          }};
}

absl::StatusOr<bool> InterfaceOptions::ApplyTo(Model& model, const ModelCompiler& compile) const {
  const bool cuts = !inputs.empty() || !outputs.empty();
  if (cuts) {
    ABSL_RETURN_IF_ERROR(CutOut(model, SplitNames(*model.graph, inputs), SplitNames(*model.graph, outputs)));
  }
  if (!dropped_outputs.empty()) ABSL_RETURN_IF_ERROR(DropOutputs(model, SplitNames(*model.graph, dropped_outputs).all));
  if (freeze_defaults) ABSL_RETURN_IF_ERROR(FreezeInputs(model));
  if (!shapes.empty()) {
    ABSL_ASSIGN_OR_RETURN(const auto dims, ParseShapes(model, shapes));
    ABSL_RETURN_IF_ERROR(SetInputShapes(model, dims, compile));
  }
  if (trust_dim_names) ABSL_RETURN_IF_ERROR(TrustDimNames(model));
  return cuts || trust_dim_names || !dropped_outputs.empty() || freeze_defaults || !shapes.empty();
}

}  // namespace graphopt::cli
