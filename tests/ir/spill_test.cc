#include "ir/spill.h"

#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

TEST_CASE("tensors leave memory once it holds its share, and keep their elements", "[spill]") {
  Tensor weight(DType::kInt32, {4, int64_t{1} << 20U});
  weight.mutable_values<int32_t>().front() = 3;
  weight.mutable_values<int32_t>().back() = 5;
  std::vector<Tensor> held = {KeepOrSpill(weight)};
  while (held.back().data() == weight.data() && held.size() < 64) held.push_back(KeepOrSpill(weight));
  CHECK(held.size() > 1);
  REQUIRE(held.back().data() != weight.data());
  ReleasePages(held.back());
  CHECK(held.back() == weight);
  held.clear();
  CHECK(KeepOrSpill(weight).data() == weight.data());
}

}  // namespace
}  // namespace graphopt::testing
