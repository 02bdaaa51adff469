// Walks from the loss back to the values that it is differentiated by, and sums what the users of each value hand it.
#include <algorithm>
#include <ranges>

#include "graphopt/ir/ops/recurrent.h"
#include "graphopt/passes/autodiff.h"
#include "ir/ops/training/adjoints.h"
#include "ir/support/guard.h"
#include "ir/support/hash_map.h"
#include "passes/autodiff/gradient.h"
#include "passes/autodiff/loops/recurrent.h"

namespace graphopt {
namespace autodiff {
namespace {

constexpr std::string_view kName = "autodiff";

absl::Status NoGradient(const Node& node, std::string_view reason) {
  return Unsupported(node.Describe(), " has no gradient: ", reason,
                     "; replace it, or leave out the tensors before it with --wrt");
}

class Differentiator {
 public:
  // A seed that is null is all ones.
  Differentiator(Graph& graph, Values outputs, Values seeds, Values values)
      : graph_(&graph),
        builder_(graph),
        outputs_(std::move(outputs)),
        seeds_(std::move(seeds)),
        values_(std::move(values)) {}

  absl::StatusOr<Values> Run() && {
    absl::StatusOr<Values> results = Differentiate();
    if (!results.ok()) {
      builder_.Discard();
      return results;
    }
    for (Node* node : std::views::reverse(builder_.added())) {
      const auto is_result = [&](const Value* value) { return value->producer() == node; };
      if (!node->is_used() && std::ranges::none_of(*results, is_result)) graph_->Erase(*node);
    }
    return results;
  }

 private:
  absl::StatusOr<Values> Differentiate() {
    std::vector<Node*> path = FindPath();
    for (; !std::ranges::all_of(path, IsReady); path = FindPath()) {
      for (Node* node : path) {
        if (!IsReady(node)) ABSL_RETURN_IF_ERROR(Rebuild(*node));
      }
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Expr seed = seeds_[i] ? Expr(builder_, seeds_[i]) : FilledLike(outputs_[i], 1);
      Expr& sum = gradients_[outputs_[i]];
      sum = sum ? sum + seed : seed;
    }
    for (const Node* node : path) ABSL_RETURN_IF_ERROR(Visit(*node));
    Values results;
    for (Value* value : values_) {
      results.push_back((gradients_.contains(value) ? gradients_.at(value) : FilledLike(value, 0)).value());
    }
    Sign({});
    ABSL_RETURN_IF_ERROR(builder_.status());
    return results;
  }

  // The nodes between the values and the loss, users first. It also finds what varies with the values.
  std::vector<Node*> FindPath() {
    varying_ = {values_.begin(), values_.end()};
    for (const Node& node : graph_->nodes()) {
      for (const Value* result : node.results()) {
        if (!SourcesOf(*result).empty()) varying_.insert(result);
      }
    }
    std::vector<Node*> path;
    HashSet<const Value*> reached(outputs_.begin(), outputs_.end());
    for (Node* node = graph_->last(); node; node = node->previous()) {
      for (const Value* result : node->results()) {
        if (!reached.contains(result)) continue;
        for (const Value* source : SourcesOf(*result)) {
          reached.insert(source);
          if (path.empty() || path.back() != node) path.push_back(node);
        }
      }
    }
    return path;
  }

  // The varying operands that `result` has a derivative by.
  Values SourcesOf(const Value& result) const {
    Values sources;
    for (int index = 0; Value* operand : result.producer()->operands_and_captures()) {
      if (HandsOnGradient(result, index++) && varying_.contains(operand)) sources.push_back(operand);
    }
    return sources;
  }

  static bool IsReady(const Node* node) {
    const Gradient* gradient = FindGradient(node->op().id());
    return gradient && gradient->results <= node->num_results();
  }

  // Hands the node's uses to its decomposition, or to a copy with all the results that its gradient reads.
  absl::Status Rebuild(Node& node) {
    Builder builder(*graph_, &node);
    const Gradient* gradient = FindGradient(node.op().id());
    const bool recurs = node.Is<ops::GRU, ops::LSTM, ops::RNN>();
    const absl::StatusOr<Values> results = gradient
                                               ? builder.AddNode({node.op(), node.CopyOperands(), gradient->results})
                                               : (recurs ? RecurrenceAsScans : Decompose)(node, builder);
    if (!results.ok()) {
      builder.Discard();
      return NoGradient(
          node, recurs || node.op().def().decompose ? results.status().message() : "none is implemented for its op");
    }
    for (Node* added : builder.added()) {
      graph_->mutable_origin(*added) = {node.origin().name, node.origin().sources, std::string(kName)};
    }
    for (Value* result : node.results()) {
      Value* replacement = (*results)[result->index()];
      if (!replacement) continue;
      if (std::ranges::count(builder.added(), replacement->producer()) > 0)
        graph_->SetName(replacement, result->name());
      graph_->ReplaceAllUses(result, replacement);
      std::ranges::replace(values_, result, replacement);
      std::ranges::replace(outputs_, result, replacement);
    }
    return absl::OkStatus();
  }

  absl::Status Visit(const Node& node) {
    Site site{node, {builder_, node.operand(0)}, {builder_, node.result()}};
    for (const Value* result : node.results()) {
      const auto found = gradients_.find(result);
      site.gradients.push_back(found == gradients_.end() ? Expr() : found->second);
    }
    if (std::ranges::none_of(site.gradients, &Expr::value)) return absl::OkStatus();
    const Gradient& gradient = *FindGradient(node.op().id());
    if (!gradient.takes_all_gradients && std::ranges::any_of(site.gradients | std::views::drop(1), &Expr::value)) {
      return NoGradient(node, "the loss depends on a result other than its first");
    }
    const auto is_ranked = [](const Value* value) { return !value || value->type().is_ranked(); };
    if (!std::ranges::all_of(node.operands(), is_ranked) || !std::ranges::all_of(node.results(), is_ranked)) {
      return NoGradient(node, "an operand or a result is no tensor of known rank");
    }
    site.dy = site.gradients.front();
    const Value& result =
        *node.result(static_cast<int>(std::ranges::find_if(site.gradients, &Expr::value) - site.gradients.begin()));
    for (int index = 0; const Value* operand : node.operands_and_captures()) {
      site.wants.push_back(HandsOnGradient(result, index++) && varying_.contains(operand));
    }
    Partials partials = gradient.formula(site);
    partials.operands.resize(site.wants.size());
    for (int index = 0; index < std::ssize(site.wants) && builder_.status().ok(); ++index) {
      if (site.wants[index] && partials.operands[index]) Accumulate(site.operand(index), partials.operands[index]);
    }
    partials.status.Update(builder_.status());
    Sign(node.origin().sources);
    return partials.status.ok() ? partials.status : NoGradient(node, partials.status.message());
  }

  void Accumulate(Expr operand, Expr partial) {
    if (partial.value()->type().shape != operand.dims()) partial = partial.Apply(ops::BroadcastGrad{}, operand.Shape());
    Expr& sum = gradients_[operand.value()];
    sum = sum ? sum + partial : partial;
    const std::string& name = operand.value()->name();
    if (sum.value()->name().empty() && !name.empty()) graph_->SetName(sum.value(), name + "_grad");
  }

  Expr FilledLike(Value* value, double number) {
    const Expr like(builder_, value);
    return like.Filled(like.Shape(), number);
  }

  // Gives the nodes that were added since the last call their origin.
  void Sign(const std::vector<std::string>& sources) {
    for (; num_signed_ < builder_.added().size(); ++num_signed_) {
      graph_->mutable_origin(*builder_.added()[num_signed_]) = {.sources = sources, .rule = std::string(kName)};
    }
  }

  Graph* graph_;
  Builder builder_;
  Values outputs_;
  Values seeds_;
  Values values_;
  HashSet<const Value*> varying_;
  HashMap<const Value*, Expr> gradients_;
  size_t num_signed_ = 0;
};

absl::Status AppendGradientOutputs(Graph& graph, const std::string& loss, const std::vector<std::string>& inputs) {
  std::vector<std::string> names = graph.output_names();
  const auto output = std::ranges::find(names, loss) - names.begin();
  if (output == std::ssize(names)) return Invalid("there is no output ", Quoted(loss));
  Values values;
  for (const std::string& input : inputs) {
    const auto* found = std::ranges::find(graph.inputs(), input, &Value::name);
    if (found == graph.inputs().end()) return Invalid("there is no input ", Quoted(input));
    values.push_back(*found);
    const std::string name = input + "_grad";
    if (std::ranges::count(names, name) + std::ranges::count(graph.inputs(), name, &Value::name) > 0) {
      return Invalid("the name ", Quoted(name), " of a gradient is taken; rename the tensor that has it");
    }
    names.push_back(name);
  }
  ABSL_ASSIGN_OR_RETURN(Values outputs, AppendGradients(graph, graph.outputs()[output], values));
  outputs.insert(outputs.begin(), graph.outputs().begin(), graph.outputs().end());
  graph.SetOutputs(std::move(outputs), std::move(names));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Values> PullBack(Graph& graph, const Values& outputs, const Values& seeds, const Values& values) {
  return Differentiator(graph, outputs, seeds, values).Run();
}

}  // namespace autodiff

absl::StatusOr<Values> AppendGradients(Graph& graph, Value* loss, const Values& values) try {
  Values all = values;
  all.push_back(loss);
  for (const Value* value : all) {
    if (value->type().is_ranked() && IsFloat(value->type().dtype)) continue;
    return Invalid(Quoted(value->name()), " is ", value->type().ToString(), ", but must be floats of known rank");
  }
  return autodiff::PullBack(graph, {loss}, {nullptr}, values);
} catch (...) {
  return Caught("append the gradients");
}

Pass AutodiffPass(std::string loss, std::vector<std::string> inputs) {
  return Required(
      {std::string(autodiff::kName), "Appends the gradients of a loss.",
       [loss = std::move(loss), inputs = std::move(inputs)](Graph& graph, PassManager&) -> absl::StatusOr<bool> {
         if (graph.is_body()) return false;
         ABSL_RETURN_IF_ERROR(autodiff::AppendGradientOutputs(graph, loss, inputs));
         return true;
       }});
}

}  // namespace graphopt
