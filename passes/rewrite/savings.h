// What a change saves, for the rewrites that are only worth making if it is something.
#pragma once

#include <vector>

#include "graphopt/passes/edit.h"

namespace graphopt {

// The nodes that have no use left once the old values are replaced, users first.
std::vector<Node*> FindDying(const Edit::Replacements& replacements);

// What goes, less what comes. Constants, and the new nodes that will fold into constants, do not count.
struct Savings {
  int nodes = 0;
  int transposes = 0;
  // An estimate where dims are symbolic.
  double transposed_elements = 0;
};

// Of replacing values with what `builder` has built.
Savings SavingsOf(const Builder& builder, const Edit::Replacements& replacements);

}  // namespace graphopt
