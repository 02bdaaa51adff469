#include "passes/folding.h"

#include <algorithm>

#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/core.h"
#include "ir/spill.h"

namespace graphopt {
namespace {

// A result may be this much larger than a multiple of the operands. Otherwise a few bytes of model could ask for any
// amount of memory and time before the limit on growth gets to refuse the result.
constexpr int64_t kFreeBytes = int64_t{64} << 20U;
// Enough for a Cast from the narrowest type to the widest.
constexpr int64_t kMaxFactor = 8;

}  // namespace

bool IsFoldable(const Node& node) {
  // A Loop may run for any length of time, and an If with a constant condition is inlined instead.
  if (node.Is<ops::Constant>() || node.num_bodies() > 0 || node.op().Has(kNondeterministic | kQuantizes)) return false;
  // Without operands, an op is a way to write a constant compactly, such as a sparse one.
  return node.num_operands() > 0 &&
         std::ranges::all_of(node.operands(), [](const Value* operand) { return !operand || operand->constant(); }) &&
         std::ranges::all_of(node.results(), [](const Value* result) { return result->type().is_tensor(); }) &&
         CanEvaluate(node);
}

absl::StatusOr<std::vector<Tensor>> Fold(const Node& node) {
  std::vector<Datum> operands;
  int64_t allowance = kFreeBytes;
  for (const Value* operand : node.operands()) {
    operands.push_back(operand ? Datum(*operand->constant()) : Datum());
    if (operand && !operand->constant()->is_splat()) allowance += kMaxFactor * operand->constant()->num_bytes();
  }
  for (const Value* result : node.results()) {
    const Type& type = result->type();
    if (type.is_static()) allowance -= Product(type.dims()).value() * ElementSize(type.dtype);
    if (allowance < 0) return absl::ResourceExhaustedError(absl::StrCat(type.ToString(), " is too large to fold"));
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<Datum> results, Evaluate(node, operands));
  std::vector<Tensor> tensors;
  for (Datum& result : results) {
    auto* tensor = std::get_if<Tensor>(&result);
    if (!tensor) return Unsupported("a result is no tensor");
    const bool is_new = std::ranges::none_of(node.operands(), [&](const Value* operand) {
      return operand && operand->constant()->identity() == tensor->identity();
    });
    tensors.push_back(is_new ? KeepOrSpill(*tensor) : *tensor);
  }
  for (const Value* operand : node.operands()) {
    if (operand) ReleasePages(*operand->constant());
  }
  return tensors;
}

}  // namespace graphopt
