#include "ir/graph/inference.h"

#include <algorithm>
#include <numeric>

#include "graphopt/ir/limits.h"
#include "ir/graph/schemas.h"

namespace graphopt {
namespace {

absl::Status CheckResultShapes(InferContext& context) {
  for (const Type& type : context.results()) {
    if (!type.shape) continue;
    if (type.rank() > ModelLimits::kMostRank) return Invalid("the result would have rank ", type.rank());
    Sizes static_sizes;
    for (const Dim& dim : *type.shape) {
      if (dim.is_static()) static_sizes.push_back(dim.value());
    }
    if (!CountElements(static_sizes)) return Invalid("the result would have the impossible type ", type.ToString());
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<Type> TypesOf(absl::Span<Value* const> values) {
  std::vector<Type> types;
  types.reserve(values.size());
  for (const Value* value : values) types.push_back(value ? value->type() : Type{});
  return types;
}

InferContext ContextOf(const Node& node, InferContext::BodyInference infer_body) {
  std::vector<InferContext::Operand> operands;
  operands.reserve(node.num_operands());
  for (const Value* value : node.operands()) {
    operands.push_back(value ? InferContext::Operand{&value->type(), value->constant()} : InferContext::Operand{});
  }
  if (!infer_body && node.num_bodies() > 0) {
    infer_body = [&node](int body, const std::vector<Type>*) { return TypesOf(node.body(body).outputs()); };
  }
  return {std::move(operands), node.num_results(), std::move(infer_body)};
}

absl::StatusOr<Operator> InferTypes(const Operator& op, InferContext& context) {
  for (int i = 0; i < op.def().info.required_operands; ++i) {
    if (!context.has(i)) return Invalid("operand ", i, " is missing");
  }
  bool suitable = true;
  for (int i = 0; i < context.num_operands() && !op.Has(kAnyOperands); ++i) {
    suitable &= !context.has(i) || context.type(i).is_ranked();
  }
  Operator normal = suitable ? op.Normalized(context) : op;
  ABSL_RETURN_IF_ERROR(suitable && op.def().infer ? op.def().infer(normal.erased(), context)
                                                  : InferFromSchema(normal, context));
  ABSL_RETURN_IF_ERROR(CheckResultShapes(context));
  return normal;
}

bool CanHaveContents(const Type& type) {
  const bool suitable = type.dtype == DType::kInt64 || type.dtype == DType::kInt32 || type.dtype == DType::kBool;
  // An op asks before its result is checked for negative sizes.
  return suitable && type.is_static() && CountElements(type.sizes()).value_or(INT64_MAX) <= Type::kMaxContents;
}

// The op is evaluated on tensors that hold, in place of each element, its position in a table of all of them.
void PropagateContents(const Operator& op, const Node& node, InferContext& context) {
  if (!op.Has(kReshapes | kMovesFirstOperand | kMovesAllOperands) || !op.def().evaluate ||
      !std::ranges::all_of(context.results(), CanHaveContents)) {
    return;
  }
  if (op.Has(kReshapes)) {
    context.results()[0].contents = context.type(0).contents;
    return;
  }
  Dims table;
  std::vector<Datum> operands(context.num_operands());
  for (int i = 0; i < context.num_operands(); ++i) {
    if (!context.has(i)) continue;
    const Type& type = context.type(i);
    if (!CanHaveContents(type)) return;
    const Dims contents = *context.contents(i);
    std::optional<Sizes> elements = ToSizes(contents);
    if (i == 0 || op.Has(kMovesAllOperands)) {
      elements.emplace(contents.size());
      std::iota(elements->begin(), elements->end(), std::ssize(table));
      table.insert(table.end(), contents.begin(), contents.end());
    }
    if (!elements) return;
    operands[i] = Tensor::FromInts(DType::kInt64, type.sizes(), *elements);
  }
  std::vector<Type> position_types = context.results();
  for (Type& type : position_types) type.dtype = DType::kInt64;
  EvalContext evaluation(node, operands, std::move(position_types));
  if (!op.def().evaluate(op.erased(), evaluation).ok()) return;
  for (int i = 0; i < context.num_results(); ++i) {
    Dims& contents = context.results()[i].contents.emplace();
    for (const int64_t position : std::get<Tensor>(evaluation.results()[i]).ToInts())
      contents.push_back(table[position]);
  }
}

}  // namespace graphopt
