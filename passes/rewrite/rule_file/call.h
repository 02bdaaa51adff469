// Turns the nodes of a rule file into nodes of the IR, once their operands and variables are known.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "graphopt/ir/op_registry.h"
#include "graphopt/passes/rule.h"
#include "ir/onnx/import/function_text.h"
#include "ir/onnx/opsets/opset_history.h"

namespace graphopt {

// By name. One without a value stands for an absent attribute.
using AttributeVariables = std::map<std::string, std::optional<Attribute::Value>>;

// The variable `_ = @name` is one variable for each attribute, with this before the attribute's name.
std::string PrefixOfOthers(const TextNode& node);

bool IsConstant(const TextNode& node);
// If `node` is a CastLike of a Constant of `function`, that Constant. The two together count as a constant.
const TextNode* CastConstant(const TextFunction& function, const TextNode& node);

struct Instance {
  Operator op;
  // The given ones, and those that an older opset spells as attributes.
  std::vector<VersionedNode::Operand> operands;
};

// What import would make of `node` on `operands`.
absl::StatusOr<Instance> Instantiate(const TextNode& node, absl::Span<Value* const> operands,
                                     const AttributeVariables& variables, const OpRegistry& ops);

// Adds it. `declared_results` are for a custom op, whose results nothing can infer.
Values AddInstance(const Instance& instance, int num_results, std::vector<Type> declared_results, Builder& builder);

// Builds the nodes of `function` on `arguments`, to stand for the results of `replaced`.
Rewrite BuildCall(const TextFunction& function, const Values& arguments, const AttributeVariables& variables,
                  const Node& replaced, const OpRegistry& ops, Builder& builder);

}  // namespace graphopt
