// The classes Graph, Node and Value.
#include "tools/python/native/handles.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "ir/onnx/opsets/op_spelling.h"
#include "tools/python/native/arrays.h"
#include "tools/python/native/bindings.h"
#include "tools/python/native/building.h"

namespace graphopt::python {
namespace {

template <typename T>
nb::list ValueList(const Handle<T>& from, absl::Span<Value* const> values) {
  // Making Python's objects may run any code, so no pointer is kept across that.
  std::vector<std::optional<ValueHandle>> handles;
  for (const Value* value : values) handles.push_back(value ? std::optional(from.To(*value)) : std::nullopt);
  return nb::cast<nb::list>(nb::cast(std::move(handles)));
}

template <typename T>
nb::class_<Handle<T>> HandleClass(nb::module_& module, const char* name, const char* doc) {
  using H = Handle<T>;
  return nb::class_<H>(module, name, doc)
      .def_prop_ro("is_valid", &H::is_valid, "Whether it can still be used. If not, using it raises `StaleError`.")
      .def(
          "__eq__", [](const H& a, const H& b) { return a == b; }, nb::is_operator())
      .def("__hash__", &H::Hash);
}

nb::dict AttributeDict(const NodeHandle& node) {
  const int version = node->op().domain().empty() ? kPythonOpset : node->op().version();
  nb::dict dict;
  for (const auto& [name, value] : AttributesIn(*node, version).value_or(node->op().attributes())) {
    dict[ToStr(name)] = ToPython(value);
  }
  return dict;
}

std::vector<NodeHandle> Consumers(const ValueHandle& value) {
  std::vector<NodeHandle> nodes;
  HashSet<const Node*> seen;
  for (const Use& use : value->uses()) {
    if (!use.user().is_return() && seen.insert(&use.user()).second) nodes.push_back(value.To(use.user()));
  }
  return nodes;
}

void BindOperators(nb::class_<ValueHandle>& values) {
  const auto op = [](const ValueHandle& value, const char* name) {
    return nb::object(nb::cast(value.To(value->graph())).attr("op").attr(name));
  };
  constexpr std::pair<const char*, const char*> kBinary[] = {{"add", "Add"},     {"sub", "Sub"}, {"mul", "Mul"},
                                                             {"truediv", "Div"}, {"pow", "Pow"}, {"matmul", "MatMul"}};
  for (const auto& [method, name] : kBinary) {
    values.def(absl::StrCat("__", method, "__").c_str(),
               [op, name](const ValueHandle& self, nb::handle other) { return op(self, name)(self, other); });
    values.def(absl::StrCat("__r", method, "__").c_str(),
               [op, name](const ValueHandle& self, nb::handle other) { return op(self, name)(other, self); });
  }
  values.def("__neg__", [op](const ValueHandle& self) { return op(self, "Neg")(self); });
  // Makes NumPy leave `array * value` to us.
  values.attr("__array_ufunc__") = nb::none();
}

void BindValue(nb::class_<ValueHandle> values) {
  using V = const ValueHandle&;
  values
      .def_prop_ro(
          "name", [](V v) { return ToStr(v->name()); }, "A label, which may be empty and need not be unique.")
      .def_prop_ro(
          "dtype", [](V v) { return ToNumPy(v->type().dtype); }, "The element type, or None if it is unknown.")
      .def_prop_ro(
          "shape", [](V v) { return ShapeOf(Type(v->type())); },
          "For each axis a size, a name or None; or None if even the rank is unknown. A name proves nothing.")
      .def(
          "has_shape_of", [](V v, V other) { return v->type().shape && v->type().shape == other->type().shape; },
          nb::arg("other"), "Whether the two are proven to have the same shape in every run.")
      .def_prop_ro(
          "constant", [](V v) { return v->constant() ? ViewOf(Tensor(*v->constant())) : nb::none(); },
          "The elements as a read-only array, or None if the value is no constant.")
      .def_prop_ro(
          "producer", [](V v) { return v->producer() ? std::optional(v.To(*v->producer())) : std::nullopt; },
          "The node that computes it, or None for an input.")
      .def_prop_ro("consumers", Consumers, "The nodes that read it.")
      .def_prop_ro(
          "is_output", [](V v) { return std::ranges::count(v->graph().outputs(), &*v) > 0; },
          "Whether it is an output of its graph.")
      .def("__repr__", [](V v) {
        if (!v.is_valid()) return ToStr("<stale Value>");
        return ToStr(absl::StrCat("<Value ", Quoted(v->name()), " ", v->type().ToString(), ">"));
      });
  BindOperators(values);
}

void BindNode(nb::class_<NodeHandle> nodes) {
  using N = const NodeHandle&;
  const auto bodies = [](N n) {
    std::vector<GraphHandle> graphs;
    graphs.reserve(n->num_bodies());
    for (int i = 0; i < n->num_bodies(); ++i) graphs.push_back(n.To(n->body(i)));
    return graphs;
  };
  nodes.def_prop_ro(
           "op_type", [](N n) { return ToStr(n->op().name()); }, "The name of its op, such as Conv.")
      .def_prop_ro(
          "domain", [](N n) { return ToStr(n->op().domain()); }, "Empty for ONNX's default domain.")
      .def_prop_ro(
          "name", [](N n) { return ToStr(n->origin().name); }, "A label, which may be empty.")
      .def_prop_ro(
          "inputs", [](N n) { return ValueList(n, n->operands()); }, "With None for an absent one.")
      .def_prop_ro(
          "outputs", [](N n) { return ValueList(n, n->results()); }, "Its results.")
      .def_prop_ro("attributes", AttributeDict, "A new dict of them, as opset 29 has them, with the defaults.")
      .def_prop_ro("bodies", bodies, "The subgraphs of an If, a Loop or a Scan, for reading.")
      .def("__repr__", [](N n) { return ToStr(n.is_valid() ? "<Node " + n->Describe() + ">" : "<stale Node>"); });
}

void BindGraph(nb::class_<GraphHandle> graphs) {
  using G = const GraphHandle&;
  const auto nodes = [](G g) {
    std::vector<NodeHandle> all;
    for (const Node& node : g->nodes()) all.push_back(g.To(node));
    return all;
  };
  const auto output_names = [](G g) {
    nb::list names;
    for (const std::string& name : std::vector(g->output_names())) names.append(ToStr(name));
    return names;
  };
  graphs.def_prop_ro(
            "inputs", [](G g) { return ValueList(g, g->inputs()); }, "A body's end with what it captures.")
      .def_prop_ro(
          "outputs", [](G g) { return ValueList(g, g->outputs()); }, "The values that it gives.")
      .def_prop_ro("output_names", output_names, "What the model calls its outputs.")
      .def_prop_ro("nodes", nodes, "A list of the nodes as they are now, each after its inputs. Constants are nodes.")
      .def_prop_ro(
          "op", [](G g) { return FromPackage("_ops", "Builder")(g); }, "Adds nodes, as in `op.Relu(x)`.")
      .def("add_input", AddInput, nb::arg("name"), nb::arg("dtype"), nb::arg("shape").none(),
           "Adds an input to a model. A dim is a size, a name or None.")
      .def("add_output", AddOutput, nb::arg("name"), nb::arg("value"), "Adds an output to a model.")
      .def("replace", Replace, nb::arg("node"), nb::arg("build"),
           "Replaces the node's outputs with what `build(op)` returns, and removes what is then unused.\n\n"
           "It is one rewrite, with the checks of a rule. Returns False, and changes nothing, if that is refused.")
      .def("_add_node", AddNode)
      .def("_add_constant", AddConstant);
}

}  // namespace

nb::object HandleOrNone(const GraphHandle& graph, const Value* value) {
  return value ? nb::cast(graph.To(*value)) : nb::none();
}

void BindGraphs(nb::module_& module) {
  const nb::class_<SerializedAttribute> raw(module, "RawAttribute", "An attribute of a rare kind, to be handed on.");
  BindValue(HandleClass<Value>(module, "Value", "An input of a graph, or an output of a node."));
  BindNode(HandleClass<Node>(module, "Node", "One use of an op."));
  BindGraph(HandleClass<Graph>(module, "Graph", "The nodes of a model, or of a body."));
}

}  // namespace graphopt::python
