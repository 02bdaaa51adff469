// Chooses what the codes of a tensor cover, from the values that it has had.
#pragma once

#include <vector>

#include "graphopt/passes/quantize.h"

namespace graphopt::quantize {

// Of uint8 codes.
struct Coding {
  float scale = 1;
  int64_t zero = 0;
};

// It is shown all values twice: to find their ends, and then to count them. Those that are not finite are left out.
class Histogram {
 public:
  void Extend(absl::Span<const float> values);
  void Count(absl::Span<const float> values);

  bool is_empty() const { return !has_values_; }
  Coding Choose(const QuantizeOptions& options) const;

 private:
  double width() const { return (double{most_} - least_) / static_cast<double>(counts_.size()); }
  // The expected squared error, summed, if the codes cover this much.
  double ErrorOf(double low, double high) const;
  std::pair<double, double> WithLeastError() const;
  std::pair<double, double> Within(double percentile) const;

  bool has_values_ = false;
  // They include 0, which must have a code.
  float least_ = 0;
  float most_ = 0;
  // Without the zeros.
  std::vector<int64_t> counts_;
};

}  // namespace graphopt::quantize
