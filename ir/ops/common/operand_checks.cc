#include "ir/ops/common/operand_checks.h"

#include <algorithm>

#include "graphopt/ir/graph.h"

namespace graphopt::ops {
namespace {

bool MayEqual(const Dim& a, const Dim& b) { return a.Equals(b) != Answer::kNo; }

}  // namespace

absl::Status CheckFloats(const InferContext& c, int first, int last) {
  if (!IsFloat(c.dtype(first))) return Invalid("it takes floats, not ", Name(c.dtype(first)));
  return c.CheckSameDType(first, last);
}

absl::Status CheckIntegers(const InferContext& c, std::initializer_list<int> operands) {
  for (const int i : operands) {
    if (c.has(i) && (!IsInteger(c.dtype(i)) || c.rank(i) > 1)) {
      return Invalid("operand ", i, " must be a list of integers, not ", c.type(i).ToString());
    }
  }
  return absl::OkStatus();
}

absl::Status CheckRank(const InferContext& c, int operand, std::string_view role, int rank) {
  if (!c.has(operand) || c.rank(operand) == rank) return absl::OkStatus();
  return Invalid("the ", role, " must have rank ", rank, ", not be ", c.type(operand).ToString());
}

absl::Status CheckRankAtLeast(const InferContext& c, int operand, std::string_view role, int rank) {
  if (!c.has(operand) || c.rank(operand) >= rank) return absl::OkStatus();
  return Invalid("the ", role, " must have rank ", rank, " or more, not be ", c.type(operand).ToString());
}

absl::Status CheckDims(const InferContext& c, int operand, std::string_view role, const Dims& dims) {
  if (!c.has(operand) || std::ranges::equal(c.dims(operand), dims, MayEqual)) return absl::OkStatus();
  return Invalid("the ", role, " must have shape ", ToString(dims), ", not ", ToString(c.dims(operand)));
}

absl::Status CheckBroadcastsTo(const InferContext& c, int operand, std::string_view role, const Dims& dims) {
  if (!c.has(operand)) return absl::OkStatus();
  const Dims& own = c.dims(operand);
  const auto fits = [](const Dim& from, const Dim& to) { return MayEqual(from, 1) || MayEqual(from, to); };
  if (own.size() <= dims.size() && std::equal(own.rbegin(), own.rend(), dims.rbegin(), fits)) return absl::OkStatus();
  return Invalid("the ", role, " of shape ", ToString(own), " cannot be broadcast to ", ToString(dims));
}

absl::Status CheckOneElement(const InferContext& c, int operand, std::string_view role) {
  if (!c.has(operand) || MayEqual(Product(c.dims(operand)), 1)) return absl::OkStatus();
  return Invalid("the ", role, " must be one element, not ", c.type(operand).ToString());
}

absl::Status CheckRanked(const Node& node) {
  const bool ranked = std::ranges::all_of(node.operands(), [](Value* one) { return !one || one->type().is_ranked(); });
  return ranked ? absl::OkStatus() : Unsupported("the rank of an operand is unknown");
}

}  // namespace graphopt::ops
