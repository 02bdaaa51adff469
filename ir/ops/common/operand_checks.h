// Checks on operands for Infer. Each fails only on proof, and passes an absent operand. `role` names the operand in the
// message.
#pragma once

#include <string_view>

#include "graphopt/ir/op_context.h"

namespace graphopt::ops {

// Operands `first` to `last` have one floating-point type.
absl::Status CheckFloats(const InferContext& c, int first, int last);

// Each is a list of integers, or one.
absl::Status CheckIntegers(const InferContext& c, std::initializer_list<int> operands);

absl::Status CheckRank(const InferContext& c, int operand, std::string_view role, int rank);
absl::Status CheckRankAtLeast(const InferContext& c, int operand, std::string_view role, int rank);

// Unknown in `dims` matches any size.
absl::Status CheckDims(const InferContext& c, int operand, std::string_view role, const Dims& dims);

// Broadcasting it against `dims` gives `dims`.
absl::Status CheckBroadcastsTo(const InferContext& c, int operand, std::string_view role, const Dims& dims);

absl::Status CheckOneElement(const InferContext& c, int operand, std::string_view role);

// For Decompose: fails unless each operand that is present has a known rank.
absl::Status CheckRanked(const Node& node);

}  // namespace graphopt::ops
