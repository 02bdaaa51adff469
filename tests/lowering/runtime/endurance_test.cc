// Memory stays flat, however long an executable is used.
#include "tests/lowering/runtime/endurance.h"

#include "graphopt/backends/onednn.h"
#include "graphopt/backends/reference.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

TEST_CASE("runs leave nothing on the heap", "[endurance]") {
  constexpr int kRuns = 2000;
  // The smallest block that could be left by each takes twice as much.
  for (const auto& backend : {OnednnBackend({1}), ReferenceBackend()}) {
    const Footprint growth = GrowthOverRuns(backend, kRuns);
    CHECK(growth.heap < 16 * kRuns);
  }
}

TEST_CASE("new shapes leave nothing on the heap", "[endurance]") {
  constexpr int kShapes = 100;
  // The plans that are kept differ a little in size.
  for (const auto& backend : {OnednnBackend({1}), ReferenceBackend()}) {
    const Footprint growth = GrowthOverShapes(backend, 2, 40, kShapes);
    CHECK(growth.heap < 2048 * kShapes);
  }
}

TEST_CASE("memory stays flat on oneDNN", "[.soak]") { Soak(OnednnBackend({1})); }

TEST_CASE("memory stays flat on the reference backend", "[.soak]") { Soak(ReferenceBackend()); }

}  // namespace
}  // namespace graphopt::testing
