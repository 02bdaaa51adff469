// Tells the words that belong to a list from the positional arguments.
#pragma once

#include <string>
#include <vector>

#include "tools/cli/flags/arguments.h"

namespace graphopt::cli {

// Repeats the flag of a list before each of its words, so that `--outputs y z out.onnx` becomes
// `--outputs y --outputs z out.onnx`. A list leaves its last words to a required argument that would else be missing.
// A flag that goes without a value gets its implied one.
std::vector<std::string> SpellOutLists(std::vector<std::string> arguments, const std::vector<FlagGroup>& groups);

}  // namespace graphopt::cli
