// A pattern that is given as a function. The matcher finds nodes with its ops and its edges. Whether their attributes
// fit is then decided by importing the pattern's node on the same operands, so defaults, negative axes and the
// differences between opsets mean here what they mean in a model.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "passes/rewrite/rule_file/call.h"

namespace graphopt {

class TextPattern {
 public:
  // Every node of `function` must lead to its last.
  TextPattern(TextFunction function, std::shared_ptr<const OpRegistry> ops);

  const Pattern& root() const { return patterns_.at(function_.outputs[0]); }
  // The values of the variables, or why this is no match after all.
  absl::StatusOr<AttributeVariables> Confirm(const Match& match) const;
  // What the function's inputs matched.
  Values Arguments(const Match& match) const;
  // What an input or a result matched. Null for an absent one, and for one that leads nowhere.
  Value* Find(const Match& match, const std::string& name) const;

 private:
  Pattern ResultPattern(const TextNode& node, int index) const;
  absl::Status CheckTypes(const Match& match) const;
  absl::Status CheckConstant(const TextNode& text, const Value& value, const std::vector<const Node*>& matched,
                             AttributeVariables& variables) const;
  absl::Status CheckNode(TextNode text, const Node& node, AttributeVariables& variables) const;

  TextFunction function_;
  std::shared_ptr<const OpRegistry> ops_;
  // By the name of the value.
  std::map<std::string, Pattern> patterns_;
};

}  // namespace graphopt
