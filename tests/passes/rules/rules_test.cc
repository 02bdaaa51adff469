#include <cstdlib>

#include "graphopt/passes/pipelines.h"
#include "passes/manager/selection.h"
#include "tests/passes/rules/rule_case.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

TEST_CASE("each rule does what its text cases say, and has some", "[rules]") {
  const char* filter = std::getenv("GRAPHOPT_CASES");
  std::set<std::string> fired;
  for (const RuleCase& test : ReadAllRuleCases()) {
    if (filter && test.title.find(filter) == std::string::npos) continue;
    INFO(test.title);
    fired.merge(CheckRuleCase(test));
  }
  if (filter) return;
  for (const Pass& pass : PassesOf(DefaultPipeline())) {
    for (const Rule& rule : pass.rules) {
      INFO("no case makes " << rule.name << " fire");
      CHECK(fired.contains(rule.name));
    }
  }
}

}  // namespace
}  // namespace graphopt::testing
