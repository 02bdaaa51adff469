// Surgery on the shapes of a model's inputs.
#include <algorithm>
#include <set>

#include "graphopt/ir/ops/core.h"
#include "graphopt/passes/surgery.h"
#include "ir/types/symbols.h"
#include "passes/surgery/batch/mixing.h"
#include "passes/surgery/batch/trial.h"
#include "passes/surgery/batch/widening.h"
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

// By the name of a dim, its new size; nothing if the new shapes disagree about that.
using Pins = std::map<std::string, std::optional<Dim>>;

void Pin(Graph& graph, const Value* input, const Pins& pins) {
  if (!input->type().is_ranked()) return;
  Dims dims = input->type().dims();
  for (Dim& dim : dims) {
    const auto found = pins.find(dim.ToString());
    if (!dim.is_static() && found != pins.end() && found->second) dim = *found->second;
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
      const bool is_alike = dim_of(one).is_named() && dim_of(one).ToString() == dim_of(tested).ToString();
      dims[one.axis] = &one == &tested || is_alike ? size : dim_of(one);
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
  Pins pins;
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
      } else if (old.is_named() && dims[axis].is_static()) {
        std::optional<Dim>& entry = pins.try_emplace(old.ToString(), dims[axis]).first->second;
        if (entry != dims[axis]) entry.reset();
      }
    }
    graph.SetInputType(input->index(), WithOwnSymbols({input->type().dtype, dims}, input->index()));
  }
  for (const Value* input : graph.inputs()) {
    if (!shapes.contains(input->name())) Pin(graph, input, pins);
    const auto found = model.defaults.find(input->name());
    if (found != model.defaults.end() && Contradict(found->second.type(), input->type())) {
      return Invalid("input ", Quoted(input->name()), " cannot be ", input->type().ToString(),
                     ", since its default is ", found->second.type().ToString());
    }
  }
  ABSL_RETURN_IF_ERROR(WithContext("the model cannot take these input shapes", graph.ReinferAll().status()));
  for (const FreedAxis& axis : freed) ABSL_RETURN_IF_ERROR(CheckCanVary(graph, freed, axis));
  std::map<int64_t, std::vector<int>> batched_by_size;
  for (const FreedAxis& axis : freed) {
    if (axis.axis == 0 && axis.old_size > 0) batched_by_size[axis.old_size].push_back(axis.input);
  }
  for (const auto& [size, inputs] : batched_by_size) ABSL_RETURN_IF_ERROR(CheckSamplesStayApart(graph, inputs, size));
  if (!only_narrows) ForgetDeclaredSizes(graph);
  return absl::OkStatus();
}

bool FreesFirstAxis(const Type& type, const Dims& dims) {
  return type.is_ranked() && type.rank() == std::ssize(dims) && !dims.empty() && !dims[0].is_static() &&
         type.dim(0).is_static() && type.dim(0) != 0;
}

// Applies all of `shapes` but the first axes that they free, and then rewrites the graph for those.
absl::Status ApplyByWidening(Model& model, std::map<std::string, Dims> shapes, const ModelCompiler& compile,
                             const absl::Status& refusal) {
  std::map<int, Dim> firsts;
  std::set<int64_t> old_counts;
  for (auto& [name, dims] : shapes) {
    ABSL_ASSIGN_OR_RETURN(const Value* input, FindInput(*model.graph, name));
    if (!FreesFirstAxis(input->type(), dims) || model.defaults.contains(name)) continue;
    firsts[input->index()] = WithOwnSymbols({input->type().dtype, dims}, input->index()).dim(0);
    dims[0] = input->type().dim(0);
    old_counts.insert(dims[0].value());
  }
  if (old_counts.size() != 1) return refusal;
  ABSL_RETURN_IF_ERROR(ApplyShapes(model, shapes));
  const Model fixed = model.Clone();
  ABSL_RETURN_IF_ERROR(WidenBatch(model, firsts, *old_counts.begin()));
  ForgetDeclaredSizes(*model.graph);
  return compile ? CheckSamplesAlone(fixed, model, firsts, compile) : absl::OkStatus();
}

}  // namespace

absl::Status SetInputShapes(Model& model, const std::map<std::string, Dims>& shapes, const ModelCompiler& compile) {
  const absl::Status status = Operate(model, [&](Model& copy) { return ApplyShapes(copy, shapes); });
  return status.ok() ? status
                     : Operate(model, [&](Model& copy) { return ApplyByWidening(copy, shapes, compile, status); });
}

absl::Status TrustDimNames(Model& model) {
  return Operate(model, [](Model& copy) {
    for (const Value* input : copy.graph->inputs()) {
      if (!input->type().is_ranked()) continue;
      Dims dims = input->type().dims();
      for (Dim& dim : dims) {
        if (IsSymbol(dim) && dim.is_named()) dim = Dim::Symbol(dim.ToString());
      }
      SetDims(*copy.graph, input, std::move(dims));
    }
    return absl::OkStatus();
  });
}

}  // namespace graphopt
