// What is differentiated, and by what.
#include <fnmatch.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/passes/autodiff.h"
#include "ir/support/guard.h"
#include "ir/support/hash_map.h"
#include "passes/autodiff/gradient.h"
#include "passes/autodiff/passes.h"

namespace graphopt {
namespace {

// Whether the operand configures the node, so that nobody means to train it. The ops are named, since their old
// versions have no struct.
bool IsSetting(const Node& node, int index) {
  const std::string_view op = node.op().name();
  if (op == "BatchNormalization") return index > 2;
  if (op == "Upsample" || op == "Resize") return index > 0;
  // A whole exponent may have a negative base, where there is no derivative by it.
  const Tensor* exponent = op == "Pow" && index == 1 ? node.operand(1)->constant() : nullptr;
  return exponent && exponent->rank() == 0 && exponent->DoubleAt(0) == std::round(exponent->DoubleAt(0));
}

bool Trains(const Value& result, int index) {
  return autodiff::HandsOnGradient(result, index) && !IsSetting(*result.producer(), index);
}

// The values that `loss` reaches through the operands for which `follows` holds.
HashSet<const Value*> Reach(const Value* loss, absl::FunctionRef<bool(const Value&, int)> follows) {
  HashSet<const Value*> reached = {loss};
  for (const Node* node = loss->producer(); node; node = node->previous()) {
    for (const Value* result : node->results()) {
      for (int index = 0; reached.contains(result) && index < std::ssize(node->operands_and_captures()); ++index) {
        if (follows(*result, index)) reached.insert(node->operands_and_captures()[index]);
      }
    }
  }
  return reached;
}

// A Constant node has a source.
bool IsInitializer(const Value* candidate) {
  return !candidate->producer() || candidate->producer()->origin().sources.empty();
}

// The inputs with a default and the constants with a name that `loss` has a derivative by.
Values Candidates(const Model& model, const Value* loss) {
  const auto reached = Reach(loss, Trains);
  Values found;
  for (Value* input : model.graph->inputs()) {
    if (reached.contains(input) && model.defaults.contains(input->name())) found.push_back(input);
  }
  for (const Node& node : model.graph->nodes()) {
    if (node.Is<ops::Constant>() && !node.result()->name().empty() && reached.contains(node.result()))
      found.push_back(node.result());
  }
  return found;
}

// What an exporter has stored of a program's numbers and masks.
bool IsLiteral(const Model& model, const Value* value) {
  constexpr double kMasked = -1e4;
  const Tensor& tensor = value->constant() ? *value->constant() : model.defaults.at(value->name());
  if (tensor.rank() == 0) return true;
  for (int64_t i = 0; i < tensor.num_elements(); ++i) {
    if (tensor.DoubleAt(i) != 0 && tensor.DoubleAt(i) > kMasked) return false;
  }
  return tensor.UniformValue() != 0.0;
}

absl::StatusOr<Values> FindTrainable(const Model& model, const Value* loss, Exported exported) {
  Values found = Candidates(model, loss);
  if (exported == Exported::kForInference)
    std::erase_if(found, [&](const Value* value) { return IsLiteral(model, value); });
  // Some exporters write no initializers at all.
  if (exported == Exported::kForTraining || std::ranges::any_of(found, IsInitializer))
    std::erase_if(found, std::not_fn(IsInitializer));
  if (found.empty()) return Invalid("the loss depends on no float initializer; name the tensors with --wrt");
  return found;
}

absl::StatusOr<Values> FindNamed(const Model& model, const Value* loss, const std::vector<std::string>& names,
                                 Exported exported) {
  const auto reached = Reach(loss, [](const Value&, int) { return true; });
  const Values usual = FindTrainable(model, loss, exported).value_or(Values{});
  Values found;
  for (const std::string& name : names) {
    Value* value = autodiff::FindValue(*model.graph, name);
    const auto matches = [&](const Value* one) { return fnmatch(name.c_str(), one->name().c_str(), 0) == 0; };
    const auto is_new = [&](const Value* one) { return std::ranges::count(found, one) == 0; };
    if (!value && std::ranges::any_of(usual, matches)) {
      std::ranges::copy_if(usual, std::back_inserter(found),
                           [&](const Value* one) { return matches(one) && is_new(one); });
      continue;
    }
    if (!value || (value->producer() && !value->constant()) || !reached.contains(value)) {
      return Invalid(
          "the loss depends on no initializer or input ", Quoted(name), "; check the names after --wrt",
          usual.empty() ? "" : absl::StrCat(", which may be patterns for such as ", Quoted(usual.back()->name())));
    }
    if (!value->type().is_ranked() || !IsFloat(value->type().dtype)) {
      return Invalid(Quoted(name), " is ", value->type().ToString(), ", but only floats of known rank have gradients");
    }
    if (std::ranges::count(names, name) > 1) return Invalid(Quoted(name), " is named twice; give it once");
    if (is_new(value)) found.push_back(value);
  }
  return found;
}

}  // namespace

Value* autodiff::FindValue(const Graph& graph, std::string_view name) {
  if (name.empty()) return nullptr;
  const auto output = std::ranges::find(graph.output_names(), name);
  if (output != graph.output_names().end()) return graph.outputs()[output - graph.output_names().begin()];
  const auto* input = std::ranges::find(graph.inputs(), name, &Value::name);
  if (input != graph.inputs().end()) return *input;
  for (const Node& node : graph.nodes()) {
    for (int i = 0; i < node.num_results(); ++i) {
      if (node.result(i)->name() == name) return node.result(i);
    }
  }
  return nullptr;
}

absl::StatusOr<std::string> ChooseLoss(Model& model, const std::string& name) try {
  Graph& graph = *model.graph;
  std::vector<std::string> names = graph.output_names();
  const std::string listed =
      absl::StrJoin(names, ", ", [](std::string* out, const std::string& one) { out->append(Quoted(one)); });
  if (name.empty() && names.size() != 1)
    return Invalid("the outputs are ", listed, "; name the loss with --loss, or have train add one with --criterion");
  std::string chosen = name.empty() ? names.front() : name;
  Value* loss = autodiff::FindValue(graph, chosen);
  if (!loss) return Invalid("there is no value ", Quoted(chosen), " to be the loss; the outputs are ", listed);
  const Type& type = loss->type();
  if (!type.is_ranked() || !IsFloat(type.dtype) || Product(type.dims()) != 1) {
    return Invalid("the loss ", Quoted(chosen), " is ", type.ToString(),
                   ", but must be one float; name another with --loss, or have train add one with --criterion");
  }
  if (std::ranges::count(names, chosen) > 0) return chosen;
  Values outputs(graph.outputs().begin(), graph.outputs().end());
  outputs.push_back(loss);
  names.push_back(chosen);
  graph.SetOutputs(std::move(outputs), std::move(names));
  return chosen;
} catch (...) {
  return Caught("choose the loss");
}

absl::StatusOr<std::vector<std::string>> LiftTrainable(Model& model, const std::string& loss,
                                                       const std::vector<std::string>& names, Exported exported) try {
  Graph& graph = *model.graph;
  const Value* output = autodiff::FindValue(graph, loss);
  if (!output) return Invalid("there is no output ", Quoted(loss));
  ABSL_ASSIGN_OR_RETURN(const Values values, names.empty() ? FindTrainable(model, output, exported)
                                                           : FindNamed(model, output, names, exported));
  std::vector<std::string> lifted;
  for (Value* value : values) {
    lifted.push_back(value->name());
    if (!value->producer()) continue;
    model.defaults[value->name()] = *value->constant();
    graph.ReplaceAllUses(value, graph.AddInput(value->name(), value->type()));
    graph.Erase(*value->producer());
  }
  return lifted;
} catch (...) {
  return Caught("find what to train");
}

}  // namespace graphopt
