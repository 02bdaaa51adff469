// Seeded choices. The standard's distributions differ between libraries, so these are made from the raw bits.
#pragma once

#include <initializer_list>
#include <numeric>
#include <random>
#include <vector>

#include "graphopt/ir/tensor.h"

namespace graphopt::fuzz {

class Dice {
 public:
  explicit Dice(uint64_t seed) : bits_(seed) {}

  // Both ends included.
  int64_t Between(int64_t low, int64_t high) { return low + static_cast<int64_t>(bits_() % (high - low + 1)); }
  bool Percent(int chance) { return Between(0, 99) < chance; }
  double Real(double low, double high) { return low + ((high - low) * static_cast<double>(bits_() >> 11U) * 0x1p-53); }

  template <typename Range>
  auto From(const Range& options) {
    return std::data(options)[Between(0, std::ssize(options) - 1)];
  }
  template <typename T>
  T OneOf(std::initializer_list<T> options) {
    return From(options);
  }

  Sizes Permutation(int64_t count) {
    Sizes order(count);
    std::iota(order.begin(), order.end(), 0);
    for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[Between(0, i)]);
    return order;
  }

  // Converted to `dtype` as Cast does.
  Tensor Uniform(DType dtype, const Sizes& sizes, double low, double high) {
    std::vector<double> values(*CountElements(sizes));
    for (double& value : values) value = dtype == DType::kBool ? static_cast<double>(Between(0, 1)) : Real(low, high);
    return Tensor::FromDoubles(dtype, sizes, values);
  }

 private:
  std::mt19937_64 bits_;
};

}  // namespace graphopt::fuzz
