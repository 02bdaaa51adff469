// The differences between the opsets of ONNX's default domain. Import removes them and export puts them back, so that
// nothing else needs to know a version number.
#pragma once

#include <string>
#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt {

// A node as one opset spells it.
struct VersionedNode {
  struct Operand {
    Value* value = nullptr;
    // A constant that is not in the graph, if `value` is null and this is defined.
    Tensor literal;

    bool is_present() const { return value || literal.dtype() != DType::kUndefined; }
    DType dtype() const { return value ? value->type().dtype : literal.dtype(); }
  };

  std::string domain;
  std::string op;
  Attributes attributes;
  std::vector<Operand> operands;
  int num_results = 1;

  // As the IR spells it, which is as the newest opset does.
  static VersionedNode Of(const Node& node);
};

// Respells `node`, with all its defaults filled in, from `opset` to the newest. False if there it would take more than
// one node, or mean something else; `node` is then unspecified.
bool Upgrade(VersionedNode& node, int opset);

// The reverse. What merely has to be checked against the op's schema is left to ConformToSchema.
absl::Status Downgrade(VersionedNode& node, int opset);

// Whether the op changed between two opsets, in either order, in a way that its two schemas do not show.
bool ChangesUnseen(std::string_view op, int first, int second);

}  // namespace graphopt
