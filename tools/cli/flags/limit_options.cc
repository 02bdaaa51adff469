#include "tools/cli/flags/limit_options.h"

#include "absl/strings/str_cat.h"

namespace graphopt::cli {

FlagGroup LimitOptions::Flags() {
  const ModelLimits defaults;
  const auto help = [](std::string_view what, int64_t value) {
    return absl::StrCat(what, " The default is ", value, ".");
  };
  return {
      "Limits",
      {
          {"--max-nesting", &nesting, "N", help("Of subgraphs.", defaults.max_nesting), 0, ModelLimits::kMostNesting},
          {"--max-rank", &rank, "N", help("Of tensors.", defaults.max_rank), 0, ModelLimits::kMostRank},
          {"--max-inlined-nodes", &inlined_nodes, "N",
           help("That the model's functions stand for.", defaults.max_inlined_nodes)},
          {"--max-memory", Bytes{&memory}, "SIZE", "Of a tensor, and of a run. The default is the machine's memory."},
          {"--max-trips", &trips, "N", help("Of a loop that only its count ends.", defaults.max_trips), 1},
      }};
}

ModelLimits LimitOptions::limits() const {
  const ModelLimits defaults;
  return {nesting.value_or(defaults.max_nesting), rank.value_or(defaults.max_rank),
          inlined_nodes.value_or(defaults.max_inlined_nodes), memory, trips.value_or(defaults.max_trips)};
}

}  // namespace graphopt::cli
