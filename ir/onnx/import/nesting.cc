#include "ir/onnx/import/nesting.h"

#include <algorithm>

namespace graphopt {

absl::Status CheckBrackets(std::string_view text) {
  // A body stands in the < > of its node, and has its own nodes in { }.
  constexpr int64_t kDeepest = 2 * ModelLimits::kMostNesting + 16;
  int64_t depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '#') {
      i = std::min(text.find('\n', i), text.size());
    } else if (c == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
    } else if (c == '=' && text.substr(i).starts_with("=>")) {
      ++i;
    } else if (std::string_view("([{<").find(c) != std::string_view::npos) {
      if (++depth > kDeepest) return Invalid("its brackets nest more than ", kDeepest, " deep");
    } else if (std::string_view(")]}>").find(c) != std::string_view::npos) {
      depth = std::max<int64_t>(depth - 1, 0);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckNesting(const onnx::GraphProto& graph, const ModelLimits& limits) {
  const int64_t limit = std::min(limits.max_nesting, ModelLimits::kMostNesting);
  std::vector<std::pair<const onnx::GraphProto*, int64_t>> open = {{&graph, 0}};
  while (!open.empty()) {
    const auto [current, depth] = open.back();
    open.pop_back();
    if (depth > limit) return Invalid("its subgraphs nest more than ", limit, " deep; raise --max-nesting");
    for (const onnx::NodeProto& node : current->node()) {
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) open.emplace_back(&attribute.g(), depth + 1);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace graphopt
