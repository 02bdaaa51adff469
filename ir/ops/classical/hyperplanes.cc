// The linear models and the support vector machines of ai.onnx.ml.
#include <algorithm>
#include <numeric>

#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/ops/classical/parts.h"
#include "ir/ops/classical/scores.h"

namespace graphopt::ops {
namespace {

absl::StatusOr<Expr> FloatRows(const Call& call) {
  ABSL_ASSIGN_OR_RETURN(const Expr rows, FeatureRows(call));
  return rows.CastTo(DType::kFloat32);
}

// `coefficients` have a row for each of `count` scores.
absl::StatusOr<Expr> LinearScores(const Call& call, const std::vector<float>& coefficients, int64_t count,
                                  const std::vector<float>& intercepts) {
  ABSL_ASSIGN_OR_RETURN(const Expr x, FloatRows(call));
  ABSL_ASSIGN_OR_RETURN(const Expr weights, FloatTable(call, "coefficients", coefficients, {count, -1}));
  const Expr bias = intercepts.empty() ? Expr() : ConstantLike(x, Tensor::Of({std::ssize(intercepts)}, intercepts));
  const Expr scores = x.Apply(Gemm{.trans_b = true}, weights, bias);
  ABSL_RETURN_IF_ERROR(call.builder->status());
  return scores;
}

struct LinearRegressor {
  std::vector<float> coefficients;
  std::vector<float> intercepts;
  int64_t targets = 1;
  PostTransform transform = PostTransform::kNone;

  void Fields(FieldVisitor& f) {
    f("coefficients", coefficients), f("intercepts", intercepts), f("targets", targets), VisitTransform(f, transform);
  }
  absl::StatusOr<Exprs> Build(const Call& call) const {
    ABSL_ASSIGN_OR_RETURN(const Expr scores, LinearScores(call, coefficients, targets, intercepts));
    return Exprs{Transformed(scores, transform)};
  }
};

struct LinearClassifier {
  std::vector<float> coefficients;
  std::vector<float> intercepts;
  ClassLabels labels;
  // Only says how it was trained.
  int64_t multi_class = 0;
  PostTransform transform = PostTransform::kNone;

  void Fields(FieldVisitor& f) {
    f("coefficients", coefficients), f("intercepts", intercepts), f("multi_class", multi_class);
    f("classlabels_ints", labels.numbers), f("classlabels_strings", labels.texts), VisitTransform(f, transform);
  }
  absl::StatusOr<Exprs> Build(const Call& call) const {
    const int64_t count = intercepts.empty() ? labels.size() : std::ssize(intercepts);
    ABSL_ASSIGN_OR_RETURN(const Expr scores, LinearScores(call, coefficients, count, intercepts));
    if (count > 1) return Exprs{labels.OfBest(scores), Transformed(scores, transform)};
    if (labels.size() == 2) return Exprs{labels.Of(scores > 0), ForBothClasses(scores, true, transform)};
    const ClassLabels digits = labels.texts.empty() ? ClassLabels{{0, 1}} : ClassLabels{{}, {"0", "1"}};
    return Exprs{digits.Of(scores > 0), Transformed(scores, transform)};
  }
};

struct SupportVectors {
  enum class Kernel : uint8_t { kLinear, kPolynomial, kRadial, kSigmoid };
  Kernel kernel = Kernel::kLinear;
  // gamma, coef0 and the degree.
  std::vector<float> parameters;
  std::vector<float> vectors;
  std::vector<float> coefficients;
  std::vector<float> rho;
  PostTransform transform = PostTransform::kNone;

  void SharedFields(FieldVisitor& f) {
    f.Enum("kernel_type", kernel, {"LINEAR", "POLY", "RBF", "SIGMOID"}), f("kernel_params", parameters);
    f("support_vectors", vectors), f("coefficients", coefficients), f("rho", rho), VisitTransform(f, transform);
  }

  // `weights` are [scores, vectors].
  absl::StatusOr<Expr> Scores(const Call& call, Expr weights) const {
    const auto parameter = [&](size_t index) { return index < parameters.size() ? parameters[index] : 0; };
    ABSL_ASSIGN_OR_RETURN(const Expr x, FloatRows(call));
    ABSL_ASSIGN_OR_RETURN(const Expr all,
                          FloatTable(call, "support_vectors", vectors, {weights.dims()[1].value(), -1}));
    ABSL_ASSIGN_OR_RETURN(const Expr bias, FloatTable(call, "rho", rho, {weights.dims()[0].value()}));
    Expr likeness = x.Apply(Gemm{.trans_b = true}, all);
    if (kernel == Kernel::kPolynomial) likeness = (likeness * parameter(0) + parameter(1)).Apply(Pow{}, parameter(2));
    if (kernel == Kernel::kSigmoid) likeness = (likeness * parameter(0) + parameter(1)).Apply(Tanh{});
    if (kernel == Kernel::kRadial) {
      // In float32 the three terms would cancel where features are far from 0.
      const Expr a = x.CastTo(DType::kFloat64), b = all.CastTo(DType::kFloat64);
      const Expr distances = (a * a).Sum({1}) + (b * b).Sum({1}, false) - a.Apply(Gemm{.trans_b = true}, b) * 2;
      likeness = (distances.CastTo(DType::kFloat32) * -parameter(0)).Apply(Exp{});
    }
    return likeness.Apply(Gemm{.trans_b = true}, weights, bias);
  }
};

struct SvmRegressor : SupportVectors {
  int64_t n_supports = 0;
  bool one_class = false;

  void Fields(FieldVisitor& f) { SharedFields(f), f("n_supports", n_supports), f("one_class", one_class); }
  absl::StatusOr<Exprs> Build(const Call& call) const {
    ABSL_ASSIGN_OR_RETURN(const Expr weights, FloatTable(call, "coefficients", coefficients, {1, -1}));
    ABSL_ASSIGN_OR_RETURN(const Expr y,
                          n_supports > 0 ? Scores(call, weights) : LinearScores(call, coefficients, 1, rho));
    return Exprs{one_class ? Select(y > 0, y.Operand(1), -1) : y};
  }
};

// Each two classes have a score, and the one that wins most of them is the label.
struct SvmClassifier : SupportVectors {
  Sizes counts;
  std::vector<float> prob_a;
  std::vector<float> prob_b;
  ClassLabels labels;

  void Fields(FieldVisitor& f) {
    SharedFields(f), f("vectors_per_class", counts), f("prob_a", prob_a), f("prob_b", prob_b);
    f("classlabels_ints", labels.numbers), f("classlabels_strings", labels.texts);
  }
  // Without vectors it would be a linear model, which no converter writes so.
  bool IsKnown() const { return !counts.empty(); }

  absl::StatusOr<Exprs> Build(const Call& call) const {
    const int64_t classes = labels.size(), pairs = classes * (classes - 1) / 2;
    const auto is_odd = [](int64_t count) { return count < 0 || count > INT32_MAX; };
    if (std::ssize(counts) != classes || std::ranges::any_of(counts, is_odd) || std::ssize(rho) != pairs)
      return Invalid("it needs a count of vectors for each class, and a rho for each two");
    Sizes starts = {0};
    std::partial_sum(counts.begin(), counts.end(), std::back_inserter(starts));
    const int64_t total = starts.back();
    ABSL_RETURN_IF_ERROR(FloatTable(call, "coefficients", coefficients, {classes - 1, total}).status());
    // A class gets the votes of all earlier ones, and then gains or loses one for each score above 0.
    std::vector<float> weights(pairs * total), gains(pairs * classes), votes(classes);
    std::iota(votes.begin(), votes.end(), 0.0F);
    for (int64_t i = 0, pair = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j, ++pair) {
        std::copy_n(coefficients.begin() + (j - 1) * total + starts[i], counts[i],
                    weights.begin() + pair * total + starts[i]);
        std::copy_n(coefficients.begin() + i * total + starts[j], counts[j],
                    weights.begin() + pair * total + starts[j]);
        gains[pair * classes + i] = 1, gains[pair * classes + j] = -1;
      }
    }
    const auto table = [&](Sizes sizes, const std::vector<float>& values) {
      return ConstantLike(call[0], Tensor::Of(std::move(sizes), values));
    };
    ABSL_ASSIGN_OR_RETURN(const Expr scores, Scores(call, table({pairs, total}, weights)));
    const Expr label = labels.OfBest(
        (scores > 0).CastTo(DType::kFloat32).Apply(Gemm{}, table({pairs, classes}, gains), table({classes}, votes)));
    if (prob_a.empty()) {
      const bool is_chance = transform != PostTransform::kNone;
      return Exprs{label, classes == 2 ? ForBothClasses(scores, is_chance, transform) : Transformed(scores, transform)};
    }
    constexpr double kLeastChance = 1e-7;
    ABSL_ASSIGN_OR_RETURN(const Expr slopes, FloatTable(call, "prob_a", prob_a, {pairs}));
    ABSL_ASSIGN_OR_RETURN(const Expr offsets, FloatTable(call, "prob_b", prob_b, {pairs}));
    const Expr wins = (-(scores * slopes + offsets)).Apply(Sigmoid{}).Apply(Clip{}, kLeastChance, 1 - kLeastChance);
    return Exprs{label, Transformed(wins.Apply(CoupleChances{classes}), transform)};
  }
};

}  // namespace

std::vector<ContribOp> HyperplaneContribOps() {
  return {DefineClassical<LinearClassifier>("LinearClassifier", "r", 2),
          DefineClassical<LinearRegressor>("LinearRegressor"), DefineClassical<SvmClassifier>("SVMClassifier", "r", 2),
          DefineClassical<SvmRegressor>("SVMRegressor")};
}

}  // namespace graphopt::ops
