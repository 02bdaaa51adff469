// Splits things between two sides so that as few groups as possible have members on both.
#pragma once

#include <vector>

namespace graphopt {

struct CutGroup {
  // Numbers of the things that may go to either side.
  std::vector<int> members;
  // Whether it also has a member that is fixed on this side.
  bool is_tied_left = false;
  bool is_tied_right = false;
};

// For each of `count` things, whether it goes left. Of all best answers, this has the fewest that do.
std::vector<bool> MinCut(int count, const std::vector<CutGroup>& groups);

}  // namespace graphopt
