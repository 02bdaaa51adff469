// Surgery on the shapes of a model's inputs.
#include <algorithm>

#include "graphopt/ir/ops/core.h"
#include "graphopt/passes/surgery.h"
#include "passes/surgery/operation.h"

namespace graphopt {
namespace {

void SetDims(Graph& graph, const Value* input, Dims dims) {
  graph.SetInputType(input->index(), {input->type().dtype, std::move(dims), input->type().container});
}

absl::Status CheckShapeFits(const Value* input, const Dims& dims) {
  const Type& type = input->type();
  if (!type.is_tensor() || (type.shape && type.rank() != std::ssize(dims))) {
    return Invalid("input ", Quoted(input->name()), " is ", type.ToString(), ", so it cannot have the shape ",
                   ToString(dims));
  }
  Sizes pinned;
  for (const Dim& dim : dims) {
    if (dim.is_static()) pinned.push_back(dim.value());
  }
  if (!CountElements(pinned))
    return Invalid("input ", Quoted(input->name()), " cannot have the shape ", ToString(dims));
  return absl::OkStatus();
}

// By the name of a symbol, what takes its place; nothing if the new shapes disagree about that.
using Substitution = std::map<std::string, std::optional<Dim>>;

void Substitute(Graph& graph, const Value* input, const Substitution& substitution) {
  if (!input->type().is_ranked()) return;
  Dims dims = input->type().dims();
  for (Dim& dim : dims) {
    const auto found = substitution.find(dim.ToString());
    if (!dim.is_static() && found != substitution.end() && found->second) dim = *found->second;
  }
  SetDims(graph, input, std::move(dims));
}

// An axis that was static and is no longer.
struct FreedAxis {
  int input;
  int axis;
  int64_t old_size;
};

// Inference accepts what may be right, such as a Reshape of [n,8] to [1,8], so this tries actual sizes.
absl::Status CheckCanVary(const Graph& graph, const std::vector<FreedAxis>& freed, const FreedAxis& tested) {
  const auto dim_of = [&](const FreedAxis& one) { return graph.inputs()[one.input]->type().dim(one.axis); };
  const std::unique_ptr<Graph> trial = graph.Clone();
  absl::Status first_failure;
  const int64_t old_size = tested.old_size;
  // Pooling wants multiples, and a table of positions wants less.
  for (const int64_t size : {2 * old_size, old_size / 2, old_size + 1, old_size - 1}) {
    if (size < 1) continue;
    for (const FreedAxis& one : freed) {
      Dims dims = trial->inputs()[one.input]->type().dims();
      // Axes without a name, or with different ones, may still have to agree.
      dims[one.axis] = dim_of(one) == dim_of(tested) ? size : dim_of(one);
      SetDims(*trial, trial->inputs()[one.input], std::move(dims));
    }
    const absl::Status status = trial->ReinferAll().status();
    if (status.ok()) return status;
    first_failure.Update(WithContext(absl::StrCat("at size ", size), status));
  }
  return Invalid("axis ", tested.axis, " of input ", Quoted(graph.inputs()[tested.input]->name()),
                 " cannot be made dynamic, since the model depends on its size: ", first_failure.message(),
                 "; export the model with a dynamic axis");
}

// Export repeats what the file said about the results of an unknown op, which held for the old sizes.
void ForgetDeclaredSizes(Graph& graph) {
  for (Node& node : graph.nodes()) {
    for (int i = 0; i < node.num_bodies(); ++i) ForgetDeclaredSizes(graph.mutable_body(node, i));
    if (!node.Is<ops::Opaque>()) continue;
    ops::Opaque op = *node.As<ops::Opaque>();
    for (Type& type : op.declared_results) {
      if (type.shape) std::ranges::fill(*type.shape, Dim::Unknown());
    }
    Builder builder(graph, &node);
    ReplaceNode(graph, node, CopyAs(op, node, builder));
  }
}

absl::Status ApplyShapes(Model& model, const std::map<std::string, Dims>& shapes) {
  Graph& graph = *model.graph;
  Substitution substitution;
  std::vector<FreedAxis> freed;
  bool only_narrows = true;
  for (const auto& [name, dims] : shapes) {
    ABSL_ASSIGN_OR_RETURN(const Value* input, FindInput(graph, name));
    ABSL_RETURN_IF_ERROR(CheckShapeFits(input, dims));
    for (int axis = 0; input->type().shape && axis < std::ssize(dims); ++axis) {
      const Dim& old = input->type().dim(axis);
      if (old.is_static()) {
        only_narrows &= old == dims[axis];
        if (!dims[axis].is_static()) freed.push_back({input->index(), axis, old.value()});
      } else if (old.is_named() && dims[axis].is_named()) {
        std::optional<Dim>& entry = substitution.try_emplace(old.ToString(), dims[axis]).first->second;
        if (entry != dims[axis]) entry.reset();
      }
    }
    SetDims(graph, input, dims);
  }
  for (const Value* input : graph.inputs()) {
    if (!shapes.contains(input->name())) Substitute(graph, input, substitution);
    const auto found = model.defaults.find(input->name());
    if (found != model.defaults.end() && Contradict(found->second.type(), input->type())) {
      return Invalid("input ", Quoted(input->name()), " cannot be ", input->type().ToString(),
                     ", since its default is ", found->second.type().ToString());
    }
  }
  ABSL_RETURN_IF_ERROR(WithContext("the model cannot take these input shapes", graph.ReinferAll().status()));
  for (const FreedAxis& axis : freed) ABSL_RETURN_IF_ERROR(CheckCanVary(graph, freed, axis));
  if (!only_narrows) ForgetDeclaredSizes(graph);
  return absl::OkStatus();
}

}  // namespace

absl::Status SetInputShapes(Model& model, const std::map<std::string, Dims>& shapes) {
  return Operate(model, [&](Model& copy) { return ApplyShapes(copy, shapes); });
}

}  // namespace graphopt
