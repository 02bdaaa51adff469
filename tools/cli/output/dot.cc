#include "tools/cli/output/dot.h"

#include <unordered_map>

#include "absl/strings/str_replace.h"
#include "graphopt/ir/ops/core.h"
#include "tools/cli/output/census.h"

namespace graphopt::cli {
namespace {

// Graphviz reads entities, as well as backslashes, in a quoted label.
std::string Label(const std::vector<std::string>& lines) {
  std::string label;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    absl::StrAppend(&label, label.empty() ? "" : "\\n",
                    absl::StrReplaceAll(Printable(line), {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}}));
  }
  return absl::StrCat("label=\"", label, "\"");
}

class DotWriter {
 public:
  std::string Write(const Graph& graph) && {
    text_ = "digraph model {\n  node [shape=box, fontname=Helvetica];\n  edge [fontname=Helvetica, fontsize=10];\n";
    WriteGraph(graph);
    return std::move(text_) + "}\n";
  }

 private:
  int AddVertex(const std::vector<std::string>& lines, std::string_view style = "") {
    absl::StrAppend(&text_, "  n", count_, " [", Label(lines), style, "];\n");
    return count_++;
  }

  void AddEdge(const Value* value, int to) {
    while (value->captured()) value = value->captured();
    if (value->constant()) return;
    absl::StrAppend(&text_, "  n", vertices_.at(value), " -> n", to, " [", Label({value->type().ToString()}), "];\n");
  }

  // Returns the vertices of the outputs.
  std::vector<int> WriteGraph(const Graph& graph) {
    for (const Value* input : graph.inputs()) {
      if (!input->captured()) vertices_[input] = AddVertex({input->name()}, ", shape=oval");
    }
    for (const Node& node : graph.nodes()) {
      if (!node.Is<ops::Constant>()) WriteNode(node);
    }
    std::vector<int> outputs;
    for (const Value* output : graph.outputs()) {
      outputs.push_back(AddVertex({graph.output_names()[outputs.size()]}, ", shape=oval"));
      AddEdge(output, outputs.back());
    }
    return outputs;
  }

  void WriteNode(const Node& node) {
    std::vector<std::string> lines = {OpName(node), node.origin().name};
    for (const Value* operand : node.operands()) {
      if (operand && operand->constant()) lines.push_back(operand->type().ToString());
    }
    const int vertex = AddVertex(lines, node.origin().rule.empty() ? "" : ", style=filled, fillcolor=lightyellow");
    for (const Value* operand : node.operands()) {
      if (operand) AddEdge(operand, vertex);
    }
    for (const Value* result : node.results()) vertices_[result] = vertex;
    for (int i = 0; i < node.num_bodies(); ++i) {
      absl::StrAppend(&text_, "  subgraph cluster_", count_++, " {\n  ", Label({node.op().body_names()[i]}), ";\n");
      const std::vector<int> outputs = WriteGraph(node.body(i));
      absl::StrAppend(&text_, "  }\n");
      for (const int output : outputs) absl::StrAppend(&text_, "  n", output, " -> n", vertex, " [style=dashed];\n");
    }
  }

  std::string text_;
  int count_ = 0;
  std::unordered_map<const Value*, int> vertices_;
};

}  // namespace

std::string ToDot(const Graph& graph) { return DotWriter().Write(graph); }

}  // namespace graphopt::cli
