#include "passes/rewrite/folding.h"

#include <algorithm>
#include <cmath>

#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/elementwise.h"
#include "ir/types/spill.h"

namespace graphopt {
namespace {

// The limit on growth counts a string as one element, whatever its length.
bool HasManyCharacters(const Tensor& tensor) {
  constexpr size_t kMostCharacters = size_t{16} << 10U;
  if (tensor.dtype() != DType::kString) return false;
  size_t count = 0;
  for (const std::string& text : tensor.values<std::string>()) count += text.size();
  return count > kMostCharacters;
}

// ONNX Runtime takes a power of integers through a double.
bool IsPowerInDispute(const Node& node, const Tensor& result) {
  return node.Is<ops::Pow>() && IsInteger(result.dtype()) &&
         std::ranges::any_of(result.ToDoubles(), [](double power) { return std::abs(power) >= 0x1p53; });
}

// ONNX leaves a float that the integers do not hold undefined, and ONNX Runtime rounds to types narrower than a byte.
bool IsCastInDispute(const Node& node, const Datum& operand, const Tensor& result) {
  if (!node.Is<ops::Cast, ops::CastLike>() || !IsInteger(result.dtype())) return false;
  const auto& source = std::get<Tensor>(operand);
  const int64_t count = IsFloat(source.dtype()) ? (source.is_splat() ? 1 : source.num_elements()) : 0;
  for (int64_t i = 0; i < count; ++i) {
    const double given = source.DoubleAt(i);
    if (result.DoubleAt(i) != (BitWidth(result.dtype()) < 8 ? given : std::trunc(given))) return true;
  }
  return false;
}

}  // namespace

int64_t DefaultGrowth(const Graph& graph) {
  constexpr int64_t kAlwaysAllowed = 4096;
  constexpr int64_t kShare = 25;
  int64_t bytes = 0;
  Walk(graph, [&](const Node& node) {
    if (const auto* constant = node.As<ops::Constant>()) bytes += constant->value.num_bytes();
  });
  return kAlwaysAllowed + bytes / kShare;
}

bool IsOfFoldableKind(const Node& node) {
  // A Loop may run for any length of time, and an If with a constant condition is inlined instead.
  if (node.Is<ops::Constant>() || node.num_bodies() > 0 || node.op().Has(kNondeterministic | kQuantizes)) return false;
  // Without operands, an op is a way to write a constant compactly, such as a sparse one.
  return node.num_operands() > 0 &&
         std::ranges::all_of(node.results(), [](const Value* result) { return result->type().is_tensor(); }) &&
         CanEvaluate(node);
}

bool IsFoldable(const Node& node) {
  return std::ranges::all_of(node.operands(), [](const Value* operand) { return !operand || operand->constant(); }) &&
         IsOfFoldableKind(node);
}

Work FoldingAllowance(int64_t stored_bytes) {
  const auto bytes = static_cast<double>(stored_bytes);
  // The factor is that of a Cast from the narrowest type to the widest, and the power that of a product of matrices.
  return {.bytes = 0x1p26 + 8 * bytes, .steps = 0x1p29 + 32 * bytes + std::pow(bytes, 1.5) / 4};
}

absl::StatusOr<std::vector<Tensor>> Fold(const Node& node) {
  std::vector<Datum> operands;
  for (const Value* operand : node.operands()) operands.push_back(operand ? Datum(*operand->constant()) : Datum());
  return Fold(node, operands);
}

absl::StatusOr<std::vector<Tensor>> Fold(const Node& node, const std::vector<Datum>& operands) {
  int64_t stored_bytes = 0;
  for (const Datum& operand : operands) {
    const auto* tensor = std::get_if<Tensor>(&operand);
    if (tensor && !tensor->is_splat()) stored_bytes += tensor->num_bytes();
  }
  const WorkLimit limit(FoldingAllowance(stored_bytes));
  auto allowance = static_cast<int64_t>(FoldingAllowance(stored_bytes).bytes);
  for (const Value* result : node.results()) {
    const Type& type = result->type();
    if (type.is_static()) allowance -= BytesOf(type);
    if (allowance < 0) return absl::ResourceExhaustedError(absl::StrCat(type.ToString(), " is too large to fold"));
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<Datum> results, Evaluate(node, operands));
  std::vector<Tensor> tensors;
  for (Datum& result : results) {
    auto* tensor = std::get_if<Tensor>(&result);
    if (!tensor) return Unsupported("a result is no tensor");
    if ((!operands.empty() && IsCastInDispute(node, operands[0], *tensor)) || IsPowerInDispute(node, *tensor))
      return absl::FailedPreconditionError("runtimes differ on its result");
    const bool is_new = std::ranges::none_of(operands, [&](const Datum& operand) {
      return std::holds_alternative<Tensor>(operand) && std::get<Tensor>(operand).identity() == tensor->identity();
    });
    if (is_new && HasManyCharacters(*tensor)) return absl::ResourceExhaustedError("its strings are too long to fold");
    tensors.push_back(is_new ? KeepOrSpill(*tensor) : *tensor);
  }
  for (const Datum& operand : operands) {
    if (const auto* tensor = std::get_if<Tensor>(&operand)) ReleasePages(*tensor);
  }
  return tensors;
}

int64_t BytesOf(const Type& type) {
  constexpr int64_t kMoreThanAnyMemory = int64_t{1} << 40U;
  return std::min(Product(type.dims()).value(), kMoreThanAnyMemory) * ElementSize(type.dtype);
}

bool GoesAwayWith(const Value& constant, int64_t uses) {
  if (constant.num_uses() > uses) return false;
  if (!constant.captured()) return true;
  // The other branch of an If may read it too.
  const Node& parent = *constant.graph().parent();
  const size_t from_the_end = constant.graph().inputs().size() - constant.index();
  int readers = 0;
  for (int i = 0; i < parent.num_bodies(); ++i) readers += parent.body(i).inputs().last(from_the_end)[0]->num_uses();
  return readers <= uses && GoesAwayWith(*constant.captured(), 1);
}

}  // namespace graphopt
