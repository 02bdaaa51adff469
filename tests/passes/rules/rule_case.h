// The text tests of rules; tests/passes/rules/README.md has the format.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "graphopt/ir/model.h"

namespace graphopt::testing {

struct RuleCase {
  std::string title;
  std::map<std::string, std::string> settings;
  std::string before;
  // The word after "---", and all that follows it.
  std::string expectation;
  std::string expected;
};

std::vector<RuleCase> ReadRuleCases(const std::filesystem::path& file);
// Those of every file in tests/passes/rules.
std::vector<RuleCase> ReadAllRuleCases();

Model ModelBefore(const RuleCase& test);

// Returns the names of the rules that fired.
std::set<std::string> CheckRuleCase(const RuleCase& test);

}  // namespace graphopt::testing
