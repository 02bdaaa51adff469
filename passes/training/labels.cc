// Brings labels, as people save them, into the form that a criterion takes.
#include <algorithm>

#include "graphopt/passes/criterion.h"
#include "ir/ops/common/reals.h"
#include "ir/types/conversion.h"
#include "ir/types/numeric.h"

namespace graphopt {
namespace {

// The place of the 1 in each run along `axis`.
absl::StatusOr<Tensor> FromOneHot(const Tensor& hot, int64_t axis) {
  const int64_t classes = hot.size(axis), inner = ops::CountBetween(hot.sizes(), axis + 1);
  Sizes sizes = hot.sizes();
  sizes.erase(sizes.begin() + axis);
  Tensor numbers(DType::kInt64, sizes);
  for (int64_t label = 0; int64_t& number : numbers.mutable_values<int64_t>()) {
    int64_t ones = 0, zeros = 0;
    for (int64_t place = 0; place < classes; ++place) {
      const double share = hot.DoubleAt((label / inner * classes + place) * inner + label % inner);
      if (share == 1) number = place, ++ones;
      if (share == 0) ++zeros;
    }
    if (ones != 1 || zeros != classes - 1)
      return Invalid("label ", label, " has a value for each class, but is not one-hot; give the numbers of classes");
    ++label;
  }
  return numbers;
}

// With axes of size 1 added or dropped, after the first, until it has the rank of `wanted`.
Sizes WithRankOf(Sizes sizes, const Dims& wanted) {
  for (size_t axis = sizes.size(); axis-- > 1 && sizes.size() > wanted.size();) {
    if (sizes[axis] == 1) sizes.erase(sizes.begin() + static_cast<int64_t>(axis));
  }
  for (size_t axis = 1; axis <= sizes.size() && sizes.size() < wanted.size(); ++axis) {
    if (wanted[axis] == 1) sizes.insert(sizes.begin() + static_cast<int64_t>(axis), 1);
  }
  return sizes;
}

}  // namespace

absl::StatusOr<Tensor> Judge::FitLabels(Tensor given) const {
  if (!IsNumeric(given.dtype())) return Invalid("it is ", given.type().ToString(), ", but labels are numbers");
  const bool has_classes = kind == Criterion::Kind::kCrossEntropy;
  const Type as_given = given.type();
  if (has_classes && given.rank() == labels.rank() + 1 && classes == given.size(class_axis)) {
    ABSL_ASSIGN_OR_RETURN(given, FromOneHot(given, class_axis));
  }
  ABSL_ASSIGN_OR_RETURN(given, ConvertNumbers(given.Reshaped(WithRankOf(given.sizes(), labels.dims())), labels.dtype));
  Type any_batch = labels;
  any_batch.shape->front() = Dim::Unknown();
  if (Contradict(any_batch, given.type())) {
    return Invalid("it is ", as_given.ToString(), ", but the prediction takes labels of ", labels.ToString(),
                   has_classes && labels.rank() > 1
                       ? absl::StrCat(", if its classes are along axis ", class_axis, "; see --class-axis")
                       : "");
  }
  for (int64_t i = 0; kind != Criterion::Kind::kMse && i < given.num_elements(); ++i) {
    const double label = given.DoubleAt(i);
    if (!has_classes && !(label >= 0 && label <= 1))
      return Invalid("label ", i, " is ", label, ", but must be from 0 to 1");
    if (!has_classes || label == Criterion::kIgnoredLabel ||
        (label >= 0 && classes.AtMost(given.IntAt(i)) != Answer::kYes))
      continue;
    return Invalid("label ", i, " is ", label, ", but the model's classes are 0 to ", (classes - 1).ToString());
  }
  return given;
}

int64_t Judge::CountLabels(const Tensor& fitting) const {
  if (kind != Criterion::Kind::kCrossEntropy) return fitting.num_elements();
  return fitting.num_elements() - std::ranges::count(fitting.values<int64_t>(), Criterion::kIgnoredLabel);
}

}  // namespace graphopt
