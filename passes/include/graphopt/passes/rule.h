// A rule replaces the root of a pattern. It reads the graph and builds a replacement, but changes nothing itself, so it
// cannot half-apply. See Edit for what is checked on its behalf.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graphopt/ir/builder.h"
#include "graphopt/passes/pattern.h"

namespace graphopt {

// What a rule answers: a value for each result of the root (null for one that is unused), or the reason why not.
struct Rewrite {
  Rewrite(Value* value) : values{value} {}
  Rewrite(Values results) : values(std::move(results)) {}

  Values values;
  std::string refusal;
};

// The reason is a clause about the nodes, such as "the inserted axis 2 is padded".
template <typename... Parts>
Rewrite Refuse(const Parts&... parts) {
  Rewrite rewrite(Values{});
  rewrite.refusal = absl::StrCat(parts...);
  return rewrite;
}

struct Rule {
  // Lower case, with hyphens. Rules may share a name, and are then skipped and counted together.
  std::string name;
  // One sentence.
  std::string description;
  Pattern pattern;
  std::function<Rewrite(const Match&, Builder&)> rewrite;
};

using Rules = std::vector<Rule>;

}  // namespace graphopt
