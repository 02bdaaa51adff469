// Reads functions in ONNX's text syntax, with the line of each node, into structs that are free of ONNX's types.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "graphopt/ir/attribute.h"

namespace graphopt {

struct TextNode {
  // `attribute = @variable`.
  struct Reference {
    std::string attribute;
    std::string variable;
    // Such as "ints"; empty if nothing says.
    std::string kind;
  };

  int line = 0;
  std::string domain;
  std::string op;
  // The version of the node's domain.
  int version = 1;
  // An empty name is an absent operand, or a result that nothing reads.
  std::vector<std::string> operands;
  std::vector<std::string> results;
  Attributes attributes;
  std::vector<Reference> references;
  // In a pattern: whether the attributes that are not named may have any value.
  bool allows_other_attributes = false;
  // `_ = @variable`, which stands for those attributes. It may be empty although they are allowed.
  std::string others_variable;
};

struct TextFunction {
  int line = 0;
  std::string name;
  std::string doc;
  std::vector<std::string> inputs;
  // In a pattern: those of `inputs` that also match an absent operand.
  std::set<std::string> optional_inputs;
  std::vector<std::string> outputs;
  // Of the values that are given one.
  std::map<std::string, Type> types;
  std::vector<TextNode> nodes;
};

// Each node is checked against its op's schema, if ONNX has one; subgraphs are refused. An opset_import holds until
// another names the same domain. Before the first, the default domain is at `opset` and any other at 1.
absl::StatusOr<std::vector<TextFunction>> ParseFunctions(std::string_view text, int opset);

// A node that a program has put together, after the same check. An integer becomes a float where the schema wants one.
absl::StatusOr<TextNode> CheckedNode(const TextNode& node);

// The element type that the op's schema demands of an operand, given those of the others. Undefined stands for unknown.
DType ImpliedType(const TextNode& node, int operand, absl::Span<const DType> operand_types);

// The form of every failure in such a text.
template <typename... Parts>
absl::Status InvalidAtLine(int line, const Parts&... parts) {
  return Invalid("line ", line, ": ", parts...);
}

}  // namespace graphopt
