// ONNX Runtime's own ops, and those of ai.onnx.ml. Their nodes are ops::Opaque, and so are written back as they were
// read. Each is defined as a function of other ops, which gives its types and runs it.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/core.h"

namespace graphopt::ops {

struct ContribOp;

inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
inline constexpr std::string_view kClassicalDomain = "ai.onnx.ml";

// Null unless the op is one of them, and all its attributes, operands and results are known here. These ops gain new
// ones without a new version.
const ContribOp* FindContribOp(const Opaque& op, const std::vector<bool>& has_operand, int num_results);
const ContribOp* FindContribOp(const Node& node);
const ContribOp* FindContribOp(const Opaque& op, const InferContext& c);

Traits TraitsOf(const ContribOp& definition);

absl::StatusOr<Values> ExpandContribOp(const ContribOp& definition, const Opaque& op, absl::Span<Value* const> operands,
                                       int num_results, Builder& b);

// Gives the results the types of the expansion, or leaves them unknown if there is none for these operands.
void InferByExpanding(const ContribOp& definition, const Opaque& op, InferContext& c);

// A node of com.microsoft, for a rewrite to add.
Opaque MicrosoftOp(std::string name, Attributes attributes = {});

// Pairs of domain and name.
std::vector<std::pair<std::string_view, std::string_view>> ContribOpNames();

}  // namespace graphopt::ops
