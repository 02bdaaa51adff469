#include "tests/testing/seeded_constants.h"

#include "passes/checking/inputs/seeded_constants.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {

Model ParseWithConstants(const std::string& text, int opset) {
  Model model = Parse(text, opset);
  RequireOk(SeedConstants(model));
  return model;
}

}  // namespace graphopt::testing
