#include "graphopt/passes/criterion.h"

#include <algorithm>

#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/expr.h"
#include "ir/types/symbols.h"
#include "passes/surgery/operation.h"

namespace graphopt {
namespace {

using Kind = Criterion::Kind;

// The node named `op` that gives the elements of `value`, or null. Its old versions have no struct.
const Node* LastStep(const Value* value, std::string_view op) {
  const Node* node = value->producer();
  while (node && (node->Is<ops::Identity>() || node->op().Has(kReshapes))) node = node->operand(0)->producer();
  return node && node->op().domain().empty() && node->op().name() == op ? node : nullptr;
}

// A loss is only accurate if it is taken from what the probabilities were made of.
Expr Logits(Expr prediction, const Node* squashing) {
  if (!squashing) return prediction;
  const Expr logits(prediction.builder(), squashing->operand(0));
  return logits.value()->type().shape == prediction.dims() ? logits : logits.ReshapedLike(prediction);
}

int64_t UsualClassAxis(const Expr& prediction, const Node* softmax) {
  const Dims& dims = prediction.dims();
  if (softmax && softmax->Is<ops::Softmax>() && softmax->result()->type().shape == dims)
    return softmax->As<ops::Softmax>()->axis;
  if (softmax && prediction.rank() < 4) return prediction.rank() - 1;
  const bool is_image =
      prediction.rank() > 3 || (prediction.rank() == 3 && dims[1].is_static() && !dims[2].is_static());
  return is_image ? 1 : prediction.rank() - 1;
}

Expr Total(Expr x) { return x.Sum(AllAxes(x.rank()), false); }

// The loss, and the hits if there are any.
std::vector<Expr> Scores(const Judge& judge, Expr prediction, Expr labels) {
  const DType dtype = prediction.dtype();
  const Sizes all = AllAxes(prediction.rank());
  if (judge.kind == Kind::kMse) {
    const Expr error = prediction - labels;
    return {(error * error).Mean(all, false)};
  }
  if (judge.kind == Kind::kBce) {
    const Expr agrees = (prediction > 0).Apply(ops::Equal{}, labels > 0.5);
    return {(prediction.Apply(ops::Softplus{}) - prediction * labels).Mean(all, false), Total(agrees.CastTo(dtype))};
  }
  const Expr classes = labels.Unsqueezed({judge.class_axis}), counts = classes > -1;
  const Expr likelihoods = prediction.Apply(ops::LogSoftmax{judge.class_axis})
                               .Apply(ops::GatherElements{judge.class_axis}, Select(counts, classes, 0));
  const Expr agrees = prediction.Apply(ops::ArgMax{judge.class_axis}).Apply(ops::Equal{}, classes);
  const Expr total = Total(Select(counts, -likelihoods, 0));
  return {total / Total(counts.CastTo(dtype)).Apply(ops::Max{}, 1), Total(agrees.CastTo(dtype))};
}

absl::Status Append(Model& model, const Criterion& criterion, Judge& judge) {
  Graph& graph = *model.graph;
  ABSL_ASSIGN_OR_RETURN(const std::string name, PredictionOf(model, criterion));
  if (FindInput(graph, Judge::kLabels).ok())
    return Invalid("the model has an input ", Quoted(Judge::kLabels),
                   "; if it computes its loss, leave out --criterion");
  std::vector<std::string> names = graph.output_names();
  Builder builder(graph);
  Expr prediction(builder, graph.outputs()[std::ranges::find(names, name) - names.begin()]);
  Sizes axes = AllAxes(prediction.rank());
  if (criterion.kind == Kind::kCrossEntropy) {
    const Node* softmax = LastStep(prediction.value(), "Softmax");
    const int64_t axis = criterion.class_axis.value_or(UsualClassAxis(prediction, softmax));
    judge.class_axis = axis < 0 ? axis + prediction.rank() : axis;
    if (std::erase(axes, judge.class_axis) == 0 || axes.empty()) {
      return Invalid("output ", Quoted(name), " is ", prediction.value()->type().ToString(),
                     ", so its classes cannot be along axis ", axis);
    }
    judge.classes = prediction.dims()[judge.class_axis];
    if (judge.classes == 1)
      return Invalid("output ", Quoted(name), " has one score along axis ", axis,
                     "; for yes or no, use --criterion bce");
    prediction = Logits(prediction, softmax);
  } else if (criterion.kind == Kind::kBce) {
    prediction = Logits(prediction, LastStep(prediction.value(), "Sigmoid"));
  }
  prediction = prediction.Widened();
  ABSL_RETURN_IF_ERROR(builder.status());

  Type labels{criterion.kind == Kind::kCrossEntropy ? DType::kInt64 : prediction.dtype(), Dims{}};
  for (const int64_t axis : axes) labels.shape->push_back(prediction.dims()[axis]);
  Value* input =
      graph.AddInput(std::string(Judge::kLabels), WithOwnSymbols(labels, static_cast<int>(graph.inputs().size())));
  judge.labels = input->type();
  // Labels of another size must fail, and not be broadcast.
  const Expr shaped = Expr(builder, input).Apply(ops::Reshape{.allowzero = true}, prediction.Shape(axes));
  graph.mutable_origin(*builder.added().back()).name = "labels, as many as there are predictions";

  Values outputs(graph.outputs().begin(), graph.outputs().end());
  for (const Expr& score : Scores(judge, prediction, shaped)) {
    names.emplace_back(outputs.size() == graph.outputs().size() ? Judge::kLoss : Judge::kHits);
    outputs.push_back(score.value());
  }
  ABSL_RETURN_IF_ERROR(builder.status());
  for (Node* node : builder.added()) graph.mutable_origin(*node).rule = "criterion";
  graph.SetOutputs(std::move(outputs), std::move(names));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> PredictionOf(const Model& model, const Criterion& criterion) {
  const std::vector<std::string>& names = model.graph->output_names();
  const auto found = criterion.prediction.empty() ? names.begin() : std::ranges::find(names, criterion.prediction);
  if (found == names.end()) return NoSuch("output", criterion.prediction, names);
  const Type& type = model.graph->outputs()[found - names.begin()]->type();
  if (type.is_ranked() && IsFloat(type.dtype) && type.rank() > 0) return *found;
  return Invalid("output ", Quoted(*found), " is ", type.ToString(),
                 ", but a criterion judges floats for each sample; name another with --prediction, or leave out "
                 "--criterion if it is the loss");
}

absl::StatusOr<Judge> AddCriterion(Model& model, const Criterion& criterion) {
  Judge judge{criterion.kind};
  ABSL_RETURN_IF_ERROR(Operate(model, [&](Model& copy) { return Append(copy, criterion, judge); }));
  return judge;
}

}  // namespace graphopt
