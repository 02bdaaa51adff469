// What a convolution or a matrix product applies to its results before they leave the cache: any op that has a formula
// in one float.
#pragma once

#include <optional>
#include <vector>

#include "graphopt/ir/builder.h"
#include "lowering/scalar/program.h"

namespace graphopt {

class Activation {
 public:
  // Leaves its operand as it is.
  Activation() = default;
  // What `node` does to its operand 0, unless that takes another tensor or changes the element type.
  static std::optional<Activation> Of(const Node& node);

  explicit operator bool() const { return op_.has_value(); }
  Value* Apply(Value* x, Builder& b) const;
  // With one input and one output.
  scalar::Program ToProgram() const;
  // As a string, for dumps and equality.
  void Fields(FieldVisitor& f, std::string_view name) const;

 private:
  std::optional<Operator> op_;
  // The operands after the first, such as the bounds of a Clip.
  std::vector<std::optional<float>> numbers_;
};

}  // namespace graphopt
