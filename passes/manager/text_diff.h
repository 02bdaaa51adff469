// The difference between two printed models.
#pragma once

#include <string>
#include <string_view>

namespace graphopt {

// The hunks of a unified diff; empty for equal texts. It takes O(n log n) time, and is shortest when no line repeats,
// as the lines of a model hardly do.
std::string UnifiedDiff(std::string_view before, std::string_view after);

}  // namespace graphopt
