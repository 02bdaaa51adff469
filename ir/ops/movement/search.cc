// Ops that choose elements by their values.
#include <algorithm>
#include <map>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/common/wide.h"
#include "ir/ops/movement/top_k.h"

namespace graphopt::ops {
namespace {

absl::Status CheckOrdered(const InferContext& c) {
  if (IsNumeric(c.dtype(0)) || c.dtype(0) == DType::kString) return absl::OkStatus();
  return Unsupported("it is not implemented for ", Name(c.dtype(0)));
}

// For each of `count` items, how many distinct ones are less.
Sizes DenseRanks(int64_t count, absl::FunctionRef<bool(int64_t, int64_t)> less) {
  Sizes order = AllAxes(count);
  std::sort(order.begin(), order.end(), less);
  Sizes ranks(count);
  for (int64_t i = 1; i < count; ++i) ranks[order[i]] = ranks[order[i - 1]] + (less(order[i - 1], order[i]) ? 1 : 0);
  return ranks;
}

Sizes DenseRanks(const Tensor& data) {
  if (data.dtype() == DType::kString) {
    const auto strings = data.values<std::string>();
    return DenseRanks(data.num_elements(), [&](int64_t a, int64_t b) { return strings[a] < strings[b]; });
  }
  return WithWideType(data.dtype(), [&]<typename Wide>(Wide) {
    const std::vector<Wide> values = ToWide<Wide>(data);
    return DenseRanks(data.num_elements(), [&](int64_t a, int64_t b) { return SortsBefore(values[a], values[b]); });
  });
}

// The row-major positions of the elements that are not zero, false or the empty string.
Sizes NonZeroPositions(const Tensor& data) {
  Sizes positions;
  const bool is_string = data.dtype() == DType::kString;
  const std::vector<double> values = is_string ? std::vector<double>() : data.ToDoubles();
  for (int64_t i = 0; i < data.num_elements(); ++i) {
    if (is_string ? !data.values<std::string>()[i].empty() : values[i] != 0) positions.push_back(i);
  }
  return positions;
}

struct NonZero {
  static constexpr OpInfo kInfo{"NonZero", 1};

  absl::Status Infer(InferContext& c) const {
    ABSL_RETURN_IF_ERROR(CheckOrdered(c));
    // For a scalar the specification says no rows, and ONNX Runtime gives one.
    if (c.rank(0) == 0) c.Dispute({0});
    return c.Yield(DType::kInt64, {std::max(c.rank(0), 1), Dim::Unknown()});
  }

  absl::Status Evaluate(EvalContext& c) const {
    const Tensor data = c.tensor(0).rank() == 0 ? c.tensor(0).Reshaped({1}) : c.tensor(0);
    const Sizes positions = NonZeroPositions(data);
    const Sizes strides = RowMajorStrides(data.sizes());
    Sizes coordinates;
    for (int axis = 0; axis < data.rank(); ++axis) {
      for (const int64_t position : positions) coordinates.push_back(position / strides[axis] % data.size(axis));
    }
    return c.Yield(Tensor::FromInts(DType::kInt64, {data.rank(), std::ssize(positions)}, coordinates));
  }
};

// Without an axis, Compress and Unique work on the flattened data.
absl::StatusOr<Type> TypeOfSomeSlices(const InferContext& c, std::optional<int64_t> axis) {
  if (!axis) return Type{c.dtype(0), Dims{Dim::Unknown()}};
  ABSL_RETURN_IF_ERROR(c.CheckAxis(*axis));
  return Type{c.dtype(0), WithAxis(c.dims(0), *axis, Dim::Unknown())};
}

Tensor FlatUnlessAlong(const Tensor& data, std::optional<int64_t> axis) {
  return axis ? data : data.Reshaped({data.num_elements()});
}

// Operands: data, condition, which may be shorter than the axis.
struct Compress {
  static constexpr OpInfo kInfo{"Compress", 2};
  std::optional<int64_t> axis;

  void Fields(FieldVisitor& f) { f("axis", axis); }
  void Normalize(const InferContext& c) {
    if (axis) c.NormalizeAxis(*axis);
  }

  absl::Status Infer(InferContext& c) const {
    if (c.dtype(1) != DType::kBool || c.rank(1) != 1) return Invalid("the condition is ", c.type(1).ToString());
    ABSL_ASSIGN_OR_RETURN(Type type, TypeOfSomeSlices(c, axis));
    return c.Yield(std::move(type));
  }

  absl::Status Evaluate(EvalContext& c) const {
    const Tensor data = FlatUnlessAlong(c.tensor(0), axis);
    const Sizes positions = NonZeroPositions(c.tensor(1));
    if (!positions.empty())
      ABSL_RETURN_IF_ERROR(NormalizeIndex(positions.back(), data.size(axis.value_or(0))).status());
    return c.Yield(Take(data, axis.value_or(0), positions));
  }
};

// Results: the distinct slices, where each first occurs, which of them each slice is, and how often each occurs.
struct Unique {
  static constexpr OpInfo kInfo{"Unique", 1};
  std::optional<int64_t> axis;
  bool sorted = true;

  void Fields(FieldVisitor& f) { f("axis", axis), f("sorted", sorted); }
  void Normalize(const InferContext& c) {
    if (axis) c.NormalizeAxis(*axis);
  }

  absl::Status Infer(InferContext& c) const {
    ABSL_RETURN_IF_ERROR(CheckOrdered(c));
    ABSL_ASSIGN_OR_RETURN(const Type distinct, TypeOfSomeSlices(c, axis));
    const Type list{DType::kInt64, Dims{Dim::Unknown()}};
    return c.YieldAll({distinct, list, {DType::kInt64, Dims{axis ? c.type(0).dim(*axis) : Product(c.dims(0))}}, list});
  }

  absl::Status Evaluate(EvalContext& c) const {
    const Tensor data = FlatUnlessAlong(c.tensor(0), axis);
    const int64_t along = axis.value_or(0);
    const int64_t count = data.size(along);
    const Sizes ranks = DenseRanks(Transposed(data, MoveAxis(data.rank(), along, 0)));
    const int64_t width = count > 0 ? std::ssize(ranks) / count : 0;
    std::map<Sizes, Sizes> occurrences;
    for (int64_t i = 0; i < count; ++i) {
      occurrences[Sizes(ranks.begin() + i * width, ranks.begin() + (i + 1) * width)].push_back(i);
    }
    std::vector<Sizes> groups;
    groups.reserve(occurrences.size());
    for (auto& [slice, positions] : occurrences) groups.push_back(std::move(positions));
    if (!sorted) std::ranges::sort(groups);
    Sizes firsts;
    Sizes counts;
    Sizes inverse(count);
    for (const Sizes& group : groups) {
      for (const int64_t position : group) inverse[position] = std::ssize(firsts);
      firsts.push_back(group.front());
      counts.push_back(std::ssize(group));
    }
    return c.YieldAll({Take(data, along, firsts), Tensor::Ints(firsts), Tensor::Ints(inverse), Tensor::Ints(counts)});
  }
};

}  // namespace

void TopK::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status TopK::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
  if (!IsNumeric(c.dtype(0))) return Invalid(c.type(0).ToString(), " has no order");
  const Dims k = c.contents(1).value_or(Dims{Dim::Unknown()});
  if (!IsInteger(c.dtype(1)) || Product(c.dims(1)).Equals(1) == Answer::kNo ||
      k[0].AtMost(c.type(0).dim(axis)) == Answer::kNo) {
    return Invalid("k must be one integer of at most ", c.type(0).dim(axis).ToString());
  }
  const Dims dims = WithAxis(c.dims(0), axis, k[0]);
  return c.YieldAll({{c.dtype(0), dims}, {DType::kInt64, dims}});
}

absl::Status TopK::Evaluate(EvalContext& c) const {
  const Tensor& data = c.tensor(0);
  return WithWideType(data.dtype(), [&]<typename Wide>(Wide) {
    const std::vector<Wide> values = ToWide<Wide>(data);
    return Select(c, [&](int64_t a, int64_t b) {
      return largest ? SortsBefore(values[b], values[a]) : SortsBefore(values[a], values[b]);
    });
  });
}

absl::Status TopK::Select(EvalContext& c, absl::FunctionRef<bool(int64_t, int64_t)> beats) const {
  const Tensor& data = c.tensor(0);
  const AroundAxis from(data.sizes(), axis);
  const AroundAxis to(c.result_sizes(), axis);
  Tensor values = c.NewResult();
  Tensor indices(DType::kInt64, c.result_sizes());
  for (int64_t line = 0; to.length > 0 && line < from.outer * from.inner; ++line) {
    const int64_t before = line / from.inner;
    const int64_t after = line % from.inner;
    Sizes order = AllAxes(from.length);
    std::partial_sort(order.begin(), order.begin() + to.length, order.end(), [&](int64_t a, int64_t b) {
      const int64_t first = from.Offset(before, a, after);
      const int64_t second = from.Offset(before, b, after);
      return a < b ? !beats(second, first) : beats(first, second);
    });
    for (int64_t i = 0; i < to.length; ++i) {
      CopyElements(data, from.Offset(before, order[i], after), values, to.Offset(before, i, after), 1);
      indices.mutable_values<int64_t>()[to.Offset(before, i, after)] = order[i];
    }
  }
  return c.YieldAll({values, indices});
}

void RegisterSearchOps(OpRegistry& registry) { registry.Register<Compress, NonZero, TopK, Unique>(); }

}  // namespace graphopt::ops
