#include <catch2/catch_test_macros.hpp>

#include "graphopt/backends/onednn.h"
#include "graphopt/backends/reference.h"
#include "tests/backends/random_models.h"

namespace graphopt::testing {
namespace {

TEST_CASE("the CPU backends agree with the interpreter on random models", "[fuzz]") {
  CheckRandomModels(300, [](uint64_t seed) { return seed % 7 == 0 ? ReferenceBackend() : OnednnBackend({2}); });
}

}  // namespace
}  // namespace graphopt::testing
