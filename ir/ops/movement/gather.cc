#include "graphopt/ir/ops/gather.h"

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/common/wide.h"

namespace graphopt::ops {
namespace {

// The runs of `length` adjacent elements of the data that the indices name.
struct Blocks {
  Sizes offsets;
  int64_t length = 1;
};

absl::Status CheckIndices(const InferContext& c) {
  return IsInteger(c.dtype(1)) ? absl::OkStatus() : Invalid("the indices are ", c.type(1).ToString());
}

absl::Status Misfit(const InferContext& c) {
  return Invalid("the indices ", c.type(1).ToString(), " do not fit the data ", c.type(0).ToString());
}

absl::Status CheckElementIndices(const InferContext& c, int64_t axis) {
  ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
  ABSL_RETURN_IF_ERROR(CheckIndices(c));
  if (c.rank(1) != c.rank(0)) return Misfit(c);
  for (int i = 0; i < c.rank(0); ++i) {
    if (i != axis && c.type(1).dim(i).AtMost(c.type(0).dim(i)) == Answer::kNo) return Misfit(c);
  }
  return absl::OkStatus();
}

absl::StatusOr<Blocks> ElementsAt(const Tensor& data, const Tensor& indices, int64_t axis) {
  const Sizes strides = RowMajorStrides(data.sizes());
  Blocks blocks{indices.ToInts()};
  Sizes place(data.rank());
  for (int64_t& offset : blocks.offsets) {
    ABSL_ASSIGN_OR_RETURN(const int64_t index, NormalizeIndex(offset, data.size(axis)));
    offset = 0;
    for (int i = 0; i < data.rank(); ++i) offset += (i == axis ? index : place[i]) * strides[i];
    Advance(place, indices.sizes());
  }
  return blocks;
}

// The type of what GatherND reads.
absl::StatusOr<Type> TypeOfSlices(const InferContext& c, int64_t batch_dims) {
  ABSL_RETURN_IF_ERROR(CheckIndices(c));
  if (batch_dims < 0 || batch_dims >= c.rank(1) || batch_dims > c.rank(0)) return Misfit(c);
  const Dim& depth = c.type(1).dim(-1);
  if (!depth.is_static()) return Type{c.dtype(0)};
  if (depth.value() > c.rank(0) - batch_dims) return Misfit(c);
  for (int i = 0; i < batch_dims; ++i) {
    if (c.type(0).dim(i).Equals(c.type(1).dim(i)) == Answer::kNo) return Misfit(c);
  }
  Dims dims = WithoutAxis(c.dims(1), c.rank(1) - 1);
  dims.insert(dims.end(), c.dims(0).begin() + batch_dims + depth.value(), c.dims(0).end());
  return Type{c.dtype(0), std::move(dims)};
}

absl::StatusOr<Blocks> SlicesAt(const Tensor& data, const Tensor& indices, int64_t batch_dims) {
  const Sizes strides = RowMajorStrides(data.sizes());
  const Sizes rows = WithoutAxis(indices.sizes(), indices.rank() - 1);
  const int64_t depth = indices.size(-1);
  const Sizes coordinates = indices.ToInts();
  Blocks blocks{Sizes(*CountElements(rows)), *CountElements(absl::MakeSpan(data.sizes()).subspan(batch_dims + depth))};
  Sizes place(rows.size());
  auto coordinate = coordinates.begin();
  for (int64_t& offset : blocks.offsets) {
    for (int64_t axis = 0; axis < batch_dims; ++axis) offset += place[axis] * strides[axis];
    for (int64_t axis = batch_dims; axis < batch_dims + depth; ++axis) {
      ABSL_ASSIGN_OR_RETURN(const int64_t index, NormalizeIndex(*coordinate++, data.size(axis)));
      offset += index * strides[axis];
    }
    Advance(place, rows);
  }
  return blocks;
}

absl::Status Read(EvalContext& c, const Blocks& blocks) {
  Tensor result = c.NewResult();
  for (int64_t i = 0; i < std::ssize(blocks.offsets); ++i) {
    CopyElements(c.tensor(0), blocks.offsets[i], result, i * blocks.length, blocks.length);
  }
  return c.Yield(std::move(result));
}

absl::Status InferScatter(InferContext& c, const Type& updates, ScatterReduction reduction) {
  if (Contradict(updates, c.type(2))) {
    return Invalid("the updates must be ", updates.ToString(), ", not ", c.type(2).ToString());
  }
  if (reduction != ScatterReduction::kNone && !IsNumeric(c.dtype(0))) {
    return Unsupported("a reduction of ", Name(c.dtype(0)), " is not implemented");
  }
  return c.Yield(c.dtype(0), c.dims(0));
}

template <typename Wide>
Wide Combine(ScatterReduction reduction, Wide a, Wide b) {
  if (reduction == ScatterReduction::kAdd) return WrappingAdd(a, b);
  if (reduction == ScatterReduction::kMul) return WrappingMul(a, b);
  return reduction == ScatterReduction::kMax ? Larger(a, b) : Smaller(a, b);
}

absl::Status Write(EvalContext& c, const Blocks& blocks, ScatterReduction reduction) {
  const Tensor& data = c.tensor(0);
  if (reduction == ScatterReduction::kNone) {
    Tensor result = Duplicate(data);
    for (int64_t i = 0; i < std::ssize(blocks.offsets); ++i) {
      CopyElements(c.tensor(2), i * blocks.length, result, blocks.offsets[i], blocks.length);
    }
    return c.Yield(std::move(result));
  }
  return WithWideType(data.dtype(), [&]<typename Wide>(Wide) {
    std::vector<Wide> values = ToWide<Wide>(data);
    const std::vector<Wide> updates = ToWide<Wide>(c.tensor(2));
    auto update = updates.begin();
    for (const int64_t offset : blocks.offsets) {
      for (int64_t i = offset; i < offset + blocks.length; ++i) values[i] = Combine(reduction, values[i], *update++);
    }
    return c.Yield(FromWide(data.dtype(), data.sizes(), values));
  });
}

}  // namespace

void Gather::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status Gather::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
  ABSL_RETURN_IF_ERROR(CheckIndices(c));
  Dims dims = WithoutAxis(c.dims(0), axis);
  dims.insert(dims.begin() + axis, c.dims(1).begin(), c.dims(1).end());
  return c.Yield(c.dtype(0), std::move(dims));
}

absl::Status Gather::Evaluate(EvalContext& c) const {
  Sizes positions = c.tensor(1).ToInts();
  for (int64_t& position : positions) {
    ABSL_ASSIGN_OR_RETURN(position, NormalizeIndex(position, c.tensor(0).size(axis)));
  }
  return c.Yield(Take(c.tensor(0), axis, positions).Reshaped(c.result_sizes()));
}

void GatherElements::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status GatherElements::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckElementIndices(c, axis));
  return c.Yield(c.dtype(0), c.dims(1));
}

absl::Status GatherElements::Evaluate(EvalContext& c) const {
  ABSL_ASSIGN_OR_RETURN(const Blocks blocks, ElementsAt(c.tensor(0), c.tensor(1), axis));
  return Read(c, blocks);
}

absl::Status GatherND::Infer(InferContext& c) const {
  ABSL_ASSIGN_OR_RETURN(Type type, TypeOfSlices(c, batch_dims));
  return c.Yield(std::move(type));
}

absl::Status GatherND::Evaluate(EvalContext& c) const {
  ABSL_ASSIGN_OR_RETURN(const Blocks blocks, SlicesAt(c.tensor(0), c.tensor(1), batch_dims));
  return Read(c, blocks);
}

void ScatterElements::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status ScatterElements::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckElementIndices(c, axis));
  return InferScatter(c, {c.dtype(0), c.dims(1)}, reduction);
}

absl::Status ScatterElements::Evaluate(EvalContext& c) const {
  ABSL_ASSIGN_OR_RETURN(const Blocks blocks, ElementsAt(c.tensor(0), c.tensor(1), axis));
  return Write(c, blocks, reduction);
}

absl::Status ScatterND::Infer(InferContext& c) const {
  ABSL_ASSIGN_OR_RETURN(const Type updates, TypeOfSlices(c, 0));
  return InferScatter(c, updates, reduction);
}

absl::Status ScatterND::Evaluate(EvalContext& c) const {
  ABSL_ASSIGN_OR_RETURN(const Blocks blocks, SlicesAt(c.tensor(0), c.tensor(1), 0));
  return Write(c, blocks, reduction);
}

void RegisterGatherOps(OpRegistry& registry) {
  registry.Register<Gather, GatherElements, GatherND, ScatterElements, ScatterND>();
}

}  // namespace graphopt::ops
