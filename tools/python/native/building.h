// How Python changes a graph. Whatever it asks for, the graph stays whole: what C++ may assume is checked here.
#pragma once

#include "ir/onnx/import/function_text.h"
#include "tools/python/native/handles.h"

namespace graphopt::python {

// In which Python spells nodes, unless it names another. Programs rely on it, so it does not follow kLatestOpset.
inline constexpr int kPythonOpset = 29;

// The op and the attributes of an _ops.Call, without operands or results.
TextNode NodeOfCall(nb::handle call);

// These add to the replacement that is being built, or else to the end of a model's graph.
ValueHandle AddConstant(const GraphHandle& graph, nb::handle array);
// An operand is a value, None, an array, or numbers that get the type which the op wants. The results of a custom op
// get the element types and ranks of the values in `like`.
std::vector<ValueHandle> AddNode(const GraphHandle& graph, nb::handle call, const nb::list& operands, int num_results,
                                 const std::vector<ValueHandle>& like);

ValueHandle AddInput(const GraphHandle& graph, const nb::str& name, nb::handle dtype, nb::handle shape);
void AddOutput(const GraphHandle& graph, const nb::str& name, const ValueHandle& value);

// Has `build` add a replacement for `node` with `builder`. It returns a list of values, or the reason for refusing.
Rewrite BuildReplacement(const GraphHandle& graph, const Node& node, Builder& builder,
                         absl::FunctionRef<nb::object()> build);
bool Replace(const GraphHandle& graph, const NodeHandle& handle, const nb::callable& build);

}  // namespace graphopt::python
