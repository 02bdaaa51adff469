// The names under which values and nodes are written.
#pragma once

#include <string>

#include "graphopt/ir/graph.h"
#include "ir/support/hash_map.h"

namespace graphopt {

class NameTable {
 public:
  void Reserve(const std::string& name) { taken_.try_emplace(name, 0); }
  // `wanted`, or that with a number if it is taken.
  std::string Take(const std::string& wanted);

 private:
  // With the last number given to each.
  HashMap<std::string, int> taken_;
};

// The bodies of unknown ops that came from a file, and the bodies within those. Such an op may look values up by name,
// so they keep theirs even where an outer value has the same.
struct UntouchedBodies {
  HashSet<const Graph*> graphs;
  HashMap<const Value*, std::string> names;

  explicit UntouchedBodies(const Graph& main);
};

}  // namespace graphopt
