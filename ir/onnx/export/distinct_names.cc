#include "ir/onnx/export/distinct_names.h"

#include <algorithm>

#include "ir/support/hash_map.h"
#include "ir/types/symbols.h"

namespace graphopt {

DistinctNames::DistinctNames(const Graph& graph) {
  HashMap<std::string, Dim> holders;
  Dims namesakes;
  for (const Value* input : graph.inputs()) {
    for (const Dim& dim : input->type().shape.value_or(Dims{})) {
      if (!IsSymbol(dim) || !dim.is_named()) continue;
      if (holders.try_emplace(dim.ToString(), dim).first->second != dim) namesakes.push_back(dim);
    }
  }
  HashMap<std::string, int> numbers;
  for (const Dim& dim : namesakes) {
    const std::string label = dim.ToString();
    std::string name = label;
    while (!holders.try_emplace(name, dim).second) name = absl::StrCat(label, "_", ++numbers[label]);
    renamings_.emplace_back(dim, dim.AtLeast(1) == Answer::kYes ? AsPositive(Dim::Symbol(name)) : Dim::Symbol(name));
  }
}

Type DistinctNames::Renamed(Type type) const {
  if (!type.shape || renamings_.empty()) return type;
  const auto renamed = [&](const Dim& symbol) -> std::optional<Dim> {
    const auto found = std::ranges::find(renamings_, symbol, &std::pair<Dim, Dim>::first);
    return found == renamings_.end() ? std::nullopt : std::optional(found->second);
  };
  for (Dim& dim : *type.shape) dim = Substitute(dim, renamed);
  return type;
}

}  // namespace graphopt
