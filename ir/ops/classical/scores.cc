#include "ir/ops/classical/scores.h"

#include <algorithm>
#include <numbers>

#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/reduction.h"

namespace graphopt::ops {
namespace {

// Winitzki's approximation of the inverse error function, which is what ONNX Runtime and ONNX's reference compute.
Expr Probit(Expr chance) {
  constexpr double kShape = 0.147;
  const Expr centred = chance * 2 - 1, logarithm = ((1 - centred) * (1 + centred)).Apply(Log{});
  const Expr middle = logarithm * 0.5 + 2 / (std::numbers::pi * kShape);
  const Expr square = (middle * middle - logarithm / kShape).Apply(Sqrt{}) - middle;
  return square.Apply(Sqrt{}) * centred.Apply(Sign{}) * std::numbers::sqrt2;
}

// Scores of about 0 take no part.
Expr SoftmaxOfNonZero(Expr scores) {
  constexpr double kAboutZero = 1e-7;
  const Expr most = scores.Apply(ReduceMax{}, Sizes{1}), counts = scores.Apply(Abs{}) > kAboutZero;
  const Expr powers = Select(counts, (scores - most).Apply(Exp{}), 0);
  return Select(counts, powers, scores * (-most).Apply(Exp{})) / powers.Sum({1});
}

}  // namespace

Expr Transformed(Expr scores, PostTransform transform) {
  if (transform == PostTransform::kProbit) return Probit(scores);
  if (transform == PostTransform::kNone || !scores.value()->type().is_ranked() || scores.dims()[1] == 1) return scores;
  if (transform == PostTransform::kLogistic) return scores.Apply(Sigmoid{});
  return transform == PostTransform::kSoftmax ? scores.Apply(Softmax{1}) : SoftmaxOfNonZero(scores);
}

Expr ForBothClasses(Expr score, bool is_chance, PostTransform transform) {
  if (transform == PostTransform::kLogistic) return Concatenate({-score, score}, 1).Apply(Sigmoid{});
  return Concatenate({is_chance ? 1 - score : -score, score}, 1);
}

Tensor ClassLabels::ToTensor() const { return texts.empty() ? Tensor::Ints(numbers) : Tensor::Of({size()}, texts); }

Expr ClassLabels::Of(Expr classes) const {
  return ConstantLike(classes, ToTensor()).Apply(Gather{}, classes.CastTo(DType::kInt64).Flattened());
}

Expr ClassLabels::OfBest(Expr scores) const { return Of(scores.Apply(ArgMax{.axis = 1, .keepdims = false})); }

absl::StatusOr<Expr> FeatureRows(const Call& call) {
  ABSL_RETURN_IF_ERROR(call.CheckRank(0, "input", {1, 2}));
  return call[0].rank() == 1 ? call[0].Unsqueezed({0}) : call[0];
}

Expr ConstantLike(Expr other, const Tensor& tensor) { return {other.builder(), other.builder().Constant(tensor)}; }

absl::StatusOr<Expr> FloatTable(const Call& call, std::string_view name, const std::vector<float>& values,
                                Sizes sizes) {
  const auto open = std::ranges::find(sizes, -1);
  if (open != sizes.end()) {
    *open = 1;
    *open = std::ssize(values) / std::max<int64_t>(CountElements(sizes).value_or(1), 1);
  }
  if (values.empty() || CountElements(sizes) != std::ssize(values))
    return Invalid("its attribute ", name, " cannot have ", values.size(), " values");
  return ConstantLike(call[0], Tensor::Of(std::move(sizes), values));
}

}  // namespace graphopt::ops
