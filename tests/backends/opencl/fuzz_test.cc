#include "tests/backends/opencl/harness.h"
#include "tests/backends/random_models.h"

namespace graphopt::testing {
namespace {

// There are few, since most build programs of their own.
TEST_CASE("the backend agrees with the interpreter on random models", "[fuzz][large]") {
  CheckRandomModels(8, [](uint64_t seed) { return OpenClShaped(seed % 4 < 2 ? Shaped::kLikeGpu : Shaped::kLikeCpu); });
}

}  // namespace
}  // namespace graphopt::testing
