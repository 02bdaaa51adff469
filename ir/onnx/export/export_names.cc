#include "ir/onnx/export/export_names.h"

#include "ir/onnx/opsets/unknown_ops.h"

namespace graphopt {

std::string NameTable::Take(const std::string& wanted) {
  std::string name = wanted;
  while (!taken_.try_emplace(name, 0).second) name = absl::StrCat(wanted, "_", ++taken_[wanted]);
  return name;
}

UntouchedBodies::UntouchedBodies(const Graph& main) {
  Walk(main, [&](const Node& node) {
    if (node.num_bodies() == 0 || node.origin().annotations.empty()) return;
    if (!IsUnknown(node.op()) && !graphs.contains(&node.graph())) return;
    for (int i = 0; i < node.num_bodies(); ++i) {
      const Graph& body = node.body(i);
      graphs.insert(&body);
      // A change of opset may have repeated a name.
      HashSet<std::string_view> own = {""};
      const auto keep = [&](const Value* value) {
        if (!value->captured() && own.insert(value->name()).second) names[value] = value->name();
      };
      for (const Value* input : body.inputs()) keep(input);
      for (const Node& inner : body.nodes()) {
        for (const Value* result : inner.results()) keep(result);
      }
    }
  });
}

}  // namespace graphopt
