#include "graphopt/ir/ops/sequence.h"

#include <algorithm>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/axes.h"

namespace graphopt::ops {
namespace {

Type InContainer(const Type& type, Container container) { return {type.dtype, type.shape, container}; }

// A sequence that holds tensors of both types.
absl::StatusOr<Type> SequenceOfBoth(const Type& a, const Type& b) {
  if (a.dtype == DType::kUndefined || b.dtype == DType::kUndefined) {
    return Type{std::max(a.dtype, b.dtype), std::nullopt, Container::kSequence};
  }
  if (a.dtype != b.dtype) return Invalid("a sequence cannot hold both ", Name(a.dtype), " and ", Name(b.dtype));
  return Join(InContainer(a, Container::kSequence), InContainer(b, Container::kSequence));
}

absl::Status Append(Sequence& sequence, const Tensor& tensor) {
  if (sequence.tensors.empty()) sequence.dtype = tensor.dtype();
  ABSL_RETURN_IF_ERROR(SequenceOfBoth({sequence.dtype}, {tensor.dtype()}).status());
  sequence.tensors.push_back(tensor);
  return absl::OkStatus();
}

const Sequence& SequenceOf(const EvalContext& c) { return std::get<Sequence>(c.datum(0)); }

absl::StatusOr<int64_t> GivenPosition(const EvalContext& c, int operand, int64_t otherwise) {
  if (!c.has(operand)) return otherwise;
  const Tensor& position = c.tensor(operand);
  if (position.num_elements() != 1 || !IsInteger(position.dtype())) {
    return Invalid("the position must be one integer, not ", position.type().ToString());
  }
  return position.IntAt(0);
}

// The position of a tensor that is in the sequence.
absl::StatusOr<int64_t> ElementPosition(const EvalContext& c) {
  ABSL_ASSIGN_OR_RETURN(const int64_t position, GivenPosition(c, 1, -1));
  return NormalizeIndex(position, std::ssize(SequenceOf(c).tensors));
}

// The size that all parts have, or Unknown.
Dim CommonLength(const InferContext& c, const Dim& whole) {
  if (!c.has(1)) return 1;
  const Dims given = c.contents(1).value_or(Dims{});
  if (given.empty() || std::ranges::count(given, given[0]) != std::ssize(given)) return Dim::Unknown();
  const bool is_even = c.rank(1) == 1 || Dim::FloorDiv(whole, given[0]) * given[0] == whole;
  return is_even ? given[0] : Dim::Unknown();
}

absl::StatusOr<Sizes> PartLengths(const EvalContext& c, int64_t whole) {
  if (!c.has(1)) return Sizes(whole, 1);
  Sizes lengths = c.tensor(1).ToInts();
  if (c.tensor(1).rank() == 0 && lengths[0] > 0) {
    const int64_t each = lengths[0];
    lengths.assign(whole / each, each);
    if (whole % each != 0) lengths.push_back(whole % each);
  }
  int64_t left = whole;
  for (const int64_t length : lengths) left = length < 0 || length > left ? -1 : left - length;
  if (left != 0) return Invalid("a size of ", whole, " cannot be split into ", ToString(lengths));
  return lengths;
}

// Its `type` attribute has no field, so a node that has one is opaque; see legacy.cc.
struct Optional {
  static constexpr OpInfo kInfo{"Optional", 1, kAnyOperands};

  absl::Status Infer(InferContext& c) const {
    const bool of_sequence = c.type(0).container == Container::kSequence;
    return c.Yield(InContainer(c.type(0), of_sequence ? Container::kOptionalSequence : Container::kOptionalTensor));
  }
  absl::Status Evaluate(EvalContext& c) const { return c.Yield(c.datum(0)); }
};

struct OptionalHasElement {
  static constexpr OpInfo kInfo{"OptionalHasElement", 0, kAnyOperands};

  absl::Status Infer(InferContext& c) const { return c.Yield(DType::kBool, {}); }
  absl::Status Evaluate(EvalContext& c) const { return c.Yield(Tensor::Scalar(DType::kBool, c.has(0) ? 1 : 0)); }
};

struct OptionalGetElement {
  static constexpr OpInfo kInfo{"OptionalGetElement", 1, kAnyOperands};

  absl::Status Infer(InferContext& c) const {
    const Container container = c.type(0).container;
    const bool of_sequence = container == Container::kSequence || container == Container::kOptionalSequence;
    return c.Yield(InContainer(c.type(0), of_sequence ? Container::kSequence : Container::kTensor));
  }
  absl::Status Evaluate(EvalContext& c) const {
    return c.has(0) ? c.Yield(c.datum(0)) : Invalid("the optional is empty");
  }
};

}  // namespace

absl::Status SequenceEmpty::Infer(InferContext& c) const {
  return c.Yield({dtype == DType::kUndefined ? DType::kFloat32 : dtype, std::nullopt, Container::kSequence});
}

absl::Status SequenceEmpty::Evaluate(EvalContext& c) const { return c.Yield(Sequence{c.result_type().dtype}); }

absl::Status SequenceConstruct::Infer(InferContext& c) const {
  Type type = c.type(0);
  for (int i = 0; i < c.num_operands(); ++i) {
    if (!c.has(i)) return Invalid("operand ", i, " is missing");
    ABSL_ASSIGN_OR_RETURN(type, SequenceOfBoth(type, c.type(i)));
  }
  return c.Yield(std::move(type));
}

absl::Status SequenceConstruct::Evaluate(EvalContext& c) const {
  Sequence sequence;
  for (int i = 0; i < c.num_operands(); ++i) ABSL_RETURN_IF_ERROR(Append(sequence, c.tensor(i)));
  return c.Yield(std::move(sequence));
}

absl::Status SequenceAt::Infer(InferContext& c) const { return c.Yield(InContainer(c.type(0), Container::kTensor)); }

absl::Status SequenceAt::Evaluate(EvalContext& c) const {
  ABSL_ASSIGN_OR_RETURN(const int64_t position, ElementPosition(c));
  return c.Yield(SequenceOf(c).tensors[position]);
}

absl::Status SequenceInsert::Infer(InferContext& c) const {
  ABSL_ASSIGN_OR_RETURN(Type type, SequenceOfBoth(c.type(0), c.type(1)));
  return c.Yield(std::move(type));
}

absl::Status SequenceInsert::Evaluate(EvalContext& c) const {
  Sequence sequence = SequenceOf(c);
  const int64_t length = std::ssize(sequence.tensors);
  ABSL_ASSIGN_OR_RETURN(int64_t position, GivenPosition(c, 2, length));
  if (position != length) {
    ABSL_ASSIGN_OR_RETURN(position, NormalizeIndex(position, length));
  }
  ABSL_RETURN_IF_ERROR(Append(sequence, c.tensor(1)));
  std::rotate(sequence.tensors.begin() + position, sequence.tensors.end() - 1, sequence.tensors.end());
  return c.Yield(std::move(sequence));
}

absl::Status SequenceErase::Infer(InferContext& c) const { return c.Yield(c.type(0)); }

absl::Status SequenceErase::Evaluate(EvalContext& c) const {
  ABSL_ASSIGN_OR_RETURN(const int64_t position, ElementPosition(c));
  return c.Yield(Sequence{SequenceOf(c).dtype, WithoutAxis(SequenceOf(c).tensors, position)});
}

absl::Status SequenceLength::Infer(InferContext& c) const { return c.Yield(DType::kInt64, {}); }

absl::Status SequenceLength::Evaluate(EvalContext& c) const {
  return c.Yield(Tensor::FromInts(DType::kInt64, {}, {std::ssize(SequenceOf(c).tensors)}));
}

void SplitToSequence::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status SplitToSequence::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
  if (c.has(1) && (!IsInteger(c.dtype(1)) || c.rank(1) > 1)) return Invalid("the split is ", c.type(1).ToString());
  Dims dims = keepdims || c.has(1) ? WithAxis(c.dims(0), axis, CommonLength(c, c.type(0).dim(axis)))
                                   : WithoutAxis(c.dims(0), axis);
  return c.Yield({c.dtype(0), std::move(dims), Container::kSequence});
}

void SplitToSequence::Cost(CostContext& c) const {
  // What a tensor takes beside its elements.
  constexpr double kTensorBytes = 256;
  const auto at = static_cast<int>(axis);
  double parts = CostContext::Extent(c.dims(0, at, at + 1));
  if (c.operands().has(1)) parts = c.number(1) ? parts / std::max(*c.number(1), 1.0) : CostContext::Extent(c.dims(1));
  const Type& whole = c.operands().type(0);
  c.AddBytes((whole.is_ranked() ? CostContext::Extent(whole.dims()) * ElementSize(whole.dtype) : 0) +
             parts * kTensorBytes);
}

absl::Status SplitToSequence::Evaluate(EvalContext& c) const {
  const Tensor& data = c.tensor(0);
  ABSL_ASSIGN_OR_RETURN(const Sizes lengths, PartLengths(c, data.size(axis)));
  Sequence parts{data.dtype()};
  int64_t start = 0;
  for (const int64_t length : lengths) {
    const Tensor part = Cut(data, axis, start, length);
    parts.tensors.push_back(keepdims || c.has(1) ? part : part.Reshaped(WithoutAxis(data.sizes(), axis)));
    start += length;
  }
  return c.Yield(std::move(parts));
}

absl::Status ConcatFromSequence::Infer(InferContext& c) const {
  if (!c.type(0).shape) return c.Yield(Type{c.dtype(0)});
  Dims dims = c.dims(0);
  ABSL_ASSIGN_OR_RETURN(const Sizes along, NormalizeAxes({axis}, c.rank(0) + (new_axis ? 1 : 0)));
  if (new_axis) dims.emplace(dims.begin() + along[0]);
  return c.Yield(c.dtype(0), WithAxis(std::move(dims), along[0], Dim::Unknown()));
}

absl::Status ConcatFromSequence::Evaluate(EvalContext& c) const {
  std::vector<Tensor> parts = SequenceOf(c).tensors;
  if (parts.empty()) return Invalid("the sequence is empty");
  const int rank = parts.front().rank();
  ABSL_ASSIGN_OR_RETURN(const Sizes along, NormalizeAxes({axis}, rank + (new_axis ? 1 : 0)));
  for (Tensor& part : parts) {
    if (part.rank() != rank) return Invalid("the tensors differ in rank");
    Sizes sizes = part.sizes();
    if (new_axis) sizes.insert(sizes.begin() + along[0], 1);
    part = part.Reshaped(std::move(sizes));
  }
  ABSL_ASSIGN_OR_RETURN(Tensor result, Concatenate(parts, along[0]));
  return c.Yield(std::move(result));
}

void RegisterSequenceOps(OpRegistry& registry) {
  registry.Register<ConcatFromSequence, Optional, OptionalGetElement, OptionalHasElement, SequenceAt, SequenceConstruct,
                    SequenceEmpty, SequenceErase, SequenceInsert, SequenceLength, SplitToSequence>();
}

}  // namespace graphopt::ops
