// The vector kernels against plain loops. This program needs no library, so that it can be built for another processor.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <string_view>
#include <vector>

namespace graphopt::onednn::simd {

using Floats = std::vector<float>;
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

class Checks {
 public:
  // From -1 to 1.
  Floats RandomFloats(int64_t count) {
    Floats values(count);
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random_);
    return values;
  }

  template <typename T>
  std::vector<T> RandomInts(int64_t count, int least, int most) {
    std::vector<T> values(count);
    for (T& value : values) value = static_cast<T>(std::uniform_int_distribution<int>(least, most)(random_));
    return values;
  }

  // Each actual[i] must be expected(i), within `tolerance` times the larger of that and 1. NaN matches NaN.
  template <typename T, typename Expected>
  void Each(std::string_view what, const std::vector<T>& actual, double tolerance, const Expected& expected) {
    ++checks_;
    for (int64_t i = 0; i < std::ssize(actual); ++i) {
      const auto got = static_cast<double>(actual[i]), wanted = static_cast<double>(expected(i));
      if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
      if (std::isfinite(wanted) && std::abs(got - wanted) <= tolerance * std::max(std::abs(wanted), 1.0)) continue;
      return Fail(what, i, got, wanted);
    }
  }

  // Prints the outcome, and gives the exit status.
  int Finish() const;

 private:
  void Fail(std::string_view what, int64_t index, double got, double wanted);

  std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed): runs must repeat.
  int checks_ = 0;
  int failures_ = 0;
};

template <typename Term>
double SumOf(int64_t count, const Term& term) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += static_cast<double>(term(i));
  return sum;
}

// `length` is that of the axis along which the vectors go.
void CheckProducts(Checks& checks, int64_t length);
void CheckRows(Checks& checks, int64_t length);
void CheckCodes(Checks& checks, int64_t length);

}  // namespace graphopt::onednn::simd
