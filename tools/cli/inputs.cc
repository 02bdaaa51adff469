#include "tools/cli/inputs.h"

#include "ir/data_set.h"
#include "ir/sample_inputs.h"

namespace graphopt::cli {

FlagGroup InputOptions::Flags() {
  return {"Inputs",
          {
              {"--input-dir", &folder, "DIR", "Reads input_K.pb, matched by the name in the file, else by position."},
              {"--seed", &seed, "N", "For the inputs that are made up."},
          }};
}

absl::StatusOr<std::vector<Inputs>> MakeInputs(const Model& model, const InputOptions& options) {
  if (options.folder.empty()) {
    ABSL_ASSIGN_OR_RETURN(Inputs inputs,
                          SampleInputs(model, {.seed = static_cast<uint64_t>(options.seed.value_or(0))}));
    return std::vector<Inputs>{std::move(inputs)};
  }
  ABSL_ASSIGN_OR_RETURN(const auto given, ReadInputFiles(options.folder, model));
  ABSL_ASSIGN_OR_RETURN(Inputs inputs, OrderInputs(model, given));
  return std::vector<Inputs>{std::move(inputs)};
}

}  // namespace graphopt::cli
