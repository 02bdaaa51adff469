// This program defines the driver's entry points itself, to count the calls and to be as strict as a GPU's driver.
#pragma once

#include <map>
#include <string>

namespace graphopt::testing {

using Calls = std::map<std::string, int>;

// Since the last time that this thread asked.
Calls TakeCalls();

// A strict context refuses a launch with more items in a group than this, or with more groups along an axis.
inline constexpr size_t kStrictGroupSize = 32;
inline constexpr size_t kStrictGroups = 5;
void MakeNextContextStrict();

}  // namespace graphopt::testing
