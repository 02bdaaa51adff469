#include "tests/testing/special_inputs.h"

#include <cmath>
#include <limits>

namespace graphopt::testing {

Tensor MakeInput(const Type& type, Inputs kind, std::mt19937_64& random) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const int64_t count = *CountElements(type.sizes());
  if (IsFloat(type.dtype)) {
    std::vector<double> values;
    if (kind == Inputs::kSpecial) {
      values = {std::nan(""), kInfinity, -kInfinity, 0,     -0.0, 1,    -1,   0.5, -0.5,  1.5, 2.5,        -3, 3,
                1e-5,         -1e-20,    1e30,       -3e38, 88.5, -104, 20.5, -50, 70000, 257, 1 + 0x1p-11};
    }
    while (std::ssize(values) < count) values.push_back(static_cast<double>(random() >> 40U) * 0x1p-21 - 4);
    values.resize(count);
    return Tensor::FromDoubles(type.dtype, type.sizes(), values);
  }
  std::vector<int64_t> values;
  if (kind == Inputs::kSpecial) values = {0, 1, -1, 127, -128, 16777217, 16777216, INT32_MIN, INT64_MAX, INT64_MIN, 64};
  while (std::ssize(values) < count) {
    values.push_back(static_cast<int64_t>(type.dtype == DType::kBool ? random() % 2 : random() % 19 - 6));
  }
  values.resize(count);
  return Tensor::FromInts(type.dtype, type.sizes(), values);
}

}  // namespace graphopt::testing
