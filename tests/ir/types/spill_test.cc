#include "ir/types/spill.h"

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

TEST_CASE("a lazy tensor is read in pieces, and once for good when it is needed whole", "[spill]") {
  Tensor source(DType::kInt32, {int64_t{1} << 20U});
  source.mutable_values<int32_t>().back() = 5;
  int64_t bytes_read = 0;
  const auto make = [&] {
    return Tensor::Lazy(source.dtype(), source.sizes(), [&](int64_t offset, absl::Span<char> out) {
      bytes_read += static_cast<int64_t>(source.bytes().copy(out.data(), out.size(), offset));
    });
  };
  const Tensor lazy = make();
  CHECK(lazy.Hash() == source.Hash());
  CHECK(bytes_read < 1000);
  CHECK_FALSE(lazy.UniformValue());
  CHECK(lazy == make());

  const Tensor secured = make();
  secured.Reshaped({2, source.num_elements() / 2}).Secure();
  CHECK(lazy.IntAt(0) == 0);
  source.mutable_values<int32_t>().back() = 0;
  CHECK(secured.values<int32_t>().back() == 5);
  CHECK(lazy == secured);
  CHECK(make().UniformValue() == 0);
}

}  // namespace
}  // namespace graphopt::testing
