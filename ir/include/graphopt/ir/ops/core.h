// The ops that the graph itself knows.
#pragma once

#include <string>
#include <vector>

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// Initializers and Constant nodes alike.
struct Constant {
  static constexpr OpInfo kInfo{"Constant"};
  Tensor value;

  void Fields(FieldVisitor& f) { f("value", value); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

struct Identity {
  static constexpr OpInfo kInfo{"Identity", 1, kAnyOperands};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// An op, or an old version of one, that has no struct. It is written back as it was read. If ONNX has a schema for it,
// that gives its types and, where the op is a function or has a newer equivalent, its decomposition.
struct Opaque {
  static constexpr OpInfo kInfo{"Opaque", 0, kAnyOperands};
  std::string domain;
  std::string name;
  // The version of `domain` that it was read under.
  int version = 1;
  Attributes attributes;
  std::vector<std::string> body_names;
  // What the file said about the results. Only element types and ranks are believed.
  std::vector<Type> declared_results;
  Traits traits = kNondeterministic;
  // Whether their sizes hold too, as those of the values that a rule has replaced with this op do.
  bool has_exact_results = false;

  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

}  // namespace graphopt::ops
