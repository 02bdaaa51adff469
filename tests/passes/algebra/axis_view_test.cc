#include <algorithm>
#include <random>

#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/passes/pipelines.h"
#include "ir/ops/common/axes.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

// `factors` in their order, multiplied up in random groups, some of them empty.
Sizes GroupAtRandom(const Sizes& factors, std::mt19937& random) {
  Sizes sizes = {1};
  for (const int64_t factor : factors) {
    while (sizes.size() < 6 && random() % 2 == 0) sizes.push_back(1);
    sizes.back() *= factor;
  }
  return sizes;
}

Sizes RandomPermutation(int64_t rank, std::mt19937& random) {
  Sizes permutation = AllAxes(rank);
  for (int64_t i = rank; i > 1; --i) std::swap(permutation[i - 1], permutation[random() % i]);
  return permutation;
}

TEST_CASE("a random chain of transposes and reshapes keeps its result, and gets no longer") {
  // Powers of 2 divide each other, so the algebra can follow every chain. With a 3 or a 0 among them, it may not.
  const std::vector<Sizes> all_factors = {{2, 2, 2, 2, 2}, {2, 3, 2, 3}, {2, 0, 3}};
  for (unsigned seed = 0; seed < 600; ++seed) {
    std::mt19937 random(seed);
    const Sizes& factors = all_factors[seed % all_factors.size()];
    const auto random_shape = [&] {
      return GroupAtRandom(Permute(factors, RandomPermutation(std::ssize(factors), random)), random);
    };
    const Sizes sizes = random_shape();
    const Datum positions = Tensor::FromInts(DType::kFloat32, sizes, AllAxes(*CountElements(sizes)));
    Model model;
    Builder b(*model.graph);
    Value* value = model.graph->AddInput("x", TypeOf(positions));
    const int length = 2 + static_cast<int>(random() % 7);
    for (int i = 0; i < length; ++i) {
      value = random() % 2 == 0 ? b.Add(ops::Transpose{RandomPermutation(value->type().rank(), random)}, value)
                                : b.Add(ops::Reshape{.allowzero = true}, value, b.Ints(random_shape()));
    }
    RequireOk(b.status());
    model.graph->SetOutputs({value}, {"y"});
    const Tensor expected = std::get<Tensor>(ValueOf(Interpret(*model.graph, {positions}))[0]);

    RequireOk(Optimize(model));
    const std::string names = OpNames(*model.graph);
    INFO("seed " << seed << " gives " << names);
    CHECK(std::get<Tensor>(ValueOf(Interpret(*model.graph, {positions}))[0]) == expected);
    CHECK(std::ranges::count(names, ' ') < (factors == all_factors.front() ? std::min(length, 3) : length));
  }
}

}  // namespace
}  // namespace graphopt::testing
