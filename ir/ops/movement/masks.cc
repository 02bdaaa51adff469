// Ops that put elements in places which they compute: masks, reversals and cache updates.
#include <algorithm>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/placement.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/movement/tensor_scatter.h"
#include "ir/types/numeric.h"

namespace graphopt::ops {
namespace {

bool MayHaveElements(const InferContext& c, int operand, const Dim& count) {
  return Product(c.dims(operand)).Equals(count) != Answer::kNo;
}

absl::Status CheckIntegers(const InferContext& c, int operand, const Dim& count) {
  if (!c.has(operand) || (IsInteger(c.dtype(operand)) && MayHaveElements(c, operand, count))) return absl::OkStatus();
  return Invalid("operand ", operand, " must hold ", count.ToString(), " integers, not ", c.type(operand).ToString());
}

// Operands: indices, depth, the values for off and on. An index that is out of range leaves its line off.
struct OneHot {
  static constexpr OpInfo kInfo{"OneHot", 3};
  int64_t axis = -1;

  void Fields(FieldVisitor& f) { f("axis", axis); }

  absl::Status Infer(InferContext& c) const {
    if (!IsNumeric(c.dtype(0)) || !IsNumeric(c.dtype(1)) || !MayHaveElements(c, 1, 1) || !MayHaveElements(c, 2, 2)) {
      return Invalid("it needs numbers as indices, one depth and two values");
    }
    ABSL_ASSIGN_OR_RETURN(const Sizes along, NormalizeAxes({axis}, c.rank(0) + 1));
    const Dim depth = c.constant(1) ? c.constant(1)->IntAt(0) : c.contents(1).value_or(Dims{Dim::Unknown()}).front();
    Dims dims = c.dims(0);
    dims.insert(dims.begin() + along[0], depth);
    return c.Yield(c.dtype(2), std::move(dims));
  }

  absl::Status Evaluate(EvalContext& c) const {
    Tensor result = Duplicate(Tensor::Splat(Cut(c.tensor(2).Reshaped({2}), 0, 0, 1), c.result_sizes()));
    const AroundAxis view(result.sizes(), axis < 0 ? axis + result.rank() : axis);
    const Sizes indices = c.tensor(0).ToInts();
    for (int64_t i = 0; i < std::ssize(indices); ++i) {
      const int64_t index = indices[i] < 0 ? indices[i] + view.length : indices[i];
      if (index < 0 || index >= view.length) continue;
      CopyElements(c.tensor(2), 1, result, view.Offset(i / view.inner, index, i % view.inner), 1);
    }
    return c.Yield(std::move(result));
  }
};

struct EyeLike {
  static constexpr OpInfo kInfo{"EyeLike", 1};
  DType dtype = DType::kUndefined;
  int64_t k = 0;

  void Fields(FieldVisitor& f) { f("dtype", dtype), f("k", k); }

  absl::Status Infer(InferContext& c) const {
    const Type type{dtype == DType::kUndefined ? c.dtype(0) : dtype, c.dims(0)};
    return type.rank() == 2 && IsNumeric(type.dtype) ? c.Yield(type) : Invalid("it cannot give ", type.ToString());
  }

  absl::Status Evaluate(EvalContext& c) const {
    Tensor result = c.NewResult();
    const Tensor one = Tensor::Scalar(result.dtype(), 1);
    const int64_t columns = result.size(1);
    for (int64_t row = 0; columns > 0 && row < result.size(0); ++row) {
      if (k >= -row && k < columns - row) CopyElements(one, 0, result, row * columns + row + k, 1);
    }
    return c.Yield(std::move(result));
  }
};

// Operands: data, the number of steps to reverse in each batch entry.
struct ReverseSequence {
  static constexpr OpInfo kInfo{"ReverseSequence", 2, kMovesFirstOperand};
  int64_t batch_axis = 1;
  int64_t time_axis = 0;

  void Fields(FieldVisitor& f) { f("batch_axis", batch_axis), f("time_axis", time_axis); }

  absl::Status Infer(InferContext& c) const {
    if (c.rank(0) < 2 || std::min(batch_axis, time_axis) != 0 || std::max(batch_axis, time_axis) != 1) {
      return Invalid("batch and time must be the first two axes of ", c.type(0).ToString());
    }
    ABSL_RETURN_IF_ERROR(CheckIntegers(c, 1, c.type(0).dim(batch_axis)));
    return c.Yield(c.dtype(0), c.dims(0));
  }

  absl::Status Evaluate(EvalContext& c) const {
    const Tensor& data = c.tensor(0);
    const Sizes strides = RowMajorStrides(data.sizes());
    Tensor result = Duplicate(data);
    for (int64_t entry = 0; entry < data.size(batch_axis); ++entry) {
      const int64_t length = c.tensor(1).IntAt(entry);
      if (length < 0 || length > data.size(time_axis)) return Invalid("the length ", length, " is out of range");
      const auto offset = [&](int64_t step) { return entry * strides[batch_axis] + step * strides[time_axis]; };
      for (int64_t step = 0; step < length; ++step) {
        CopyElements(data, offset(length - 1 - step), result, offset(step), strides[1]);
      }
    }
    return c.Yield(std::move(result));
  }
};

}  // namespace

absl::Status Trilu::Infer(InferContext& c) const {
  if (c.rank(0) < 2) return Invalid("it needs matrices, not ", c.type(0).ToString());
  ABSL_RETURN_IF_ERROR(CheckIntegers(c, 1, 1));
  return c.Yield(c.dtype(0), c.dims(0));
}

absl::Status Trilu::Evaluate(EvalContext& c) const {
  Tensor result = c.NewResult();
  const int64_t rows = result.size(-2);
  const int64_t columns = result.size(-1);
  const int64_t k = std::clamp<int64_t>(c.has(1) ? c.tensor(1).IntAt(0) : 0, -rows, columns);
  for (int64_t row = 0; row * columns < result.num_elements(); ++row) {
    const int64_t edge = std::clamp<int64_t>(row % rows + k + (upper ? 0 : 1), 0, columns);
    const int64_t first = row * columns + (upper ? edge : 0);
    CopyElements(c.tensor(0), first, result, first, upper ? columns - edge : edge);
  }
  return c.Yield(std::move(result));
}

void RegisterPlacementOps(OpRegistry& registry) {
  registry.Register<EyeLike, OneHot, ReverseSequence, TensorScatter, Trilu>();
}

}  // namespace graphopt::ops
