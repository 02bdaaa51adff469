// What the models of ai.onnx.ml have in common: their input, their labels, and what they make of their scores.
#pragma once

#include <string>
#include <vector>

#include "ir/ops/contrib/definition.h"

namespace graphopt::ops {

// In the order of ONNX's numbers for them.
enum class PostTransform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

inline void VisitTransform(FieldVisitor& f, PostTransform& transform) {
  f.Enum("post_transform", transform, {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

// `scores` are [rows, columns]. As in ONNX Runtime, a single column only takes kProbit.
Expr Transformed(Expr scores, PostTransform transform);

// One score for each of two classes, from that of the second: 1 - s and s for a chance, and else -s and s. As in
// ONNX Runtime, they only take kLogistic, for which s is no chance yet.
Expr ForBothClasses(Expr score, bool is_chance, PostTransform transform);

struct ClassLabels {
  Sizes numbers;
  std::vector<std::string> texts;

  int64_t size() const { return texts.empty() ? std::ssize(numbers) : std::ssize(texts); }
  Tensor ToTensor() const;
  // `classes` are positions, or bools, with one for each row.
  Expr Of(Expr classes) const;
  Expr OfBest(Expr scores) const;
};

// The first operand as [rows, features]. A vector is one row.
absl::StatusOr<Expr> FeatureRows(const Call& call);

Expr ConstantLike(Expr other, const Tensor& tensor);

// Of float32. Fails unless there are as many `values` as `sizes` hold, which may have one -1.
absl::StatusOr<Expr> FloatTable(const Call& call, std::string_view name, const std::vector<float>& values, Sizes sizes);

template <typename T>
ContribOp DefineClassical(std::string_view name, std::string_view operands = "r", int results = 1) {
  return Define<T>(name, operands, results, 0, kClassicalDomain);
}

}  // namespace graphopt::ops
