#include "tests/simd/checks.h"

#include <iostream>

#include "backends/onednn/simd/panel.h"

namespace graphopt::onednn::simd {

void Checks::Fail(std::string_view what, int64_t index, double got, double wanted) {
  ++failures_;
  std::cout << what << ": element " << index << " is " << got << ", not " << wanted << "\n";
}

int Checks::Finish() const {
  std::cout << checks_ - failures_ << " of " << checks_ << " checks passed, on vectors of " << VectorLanes()
            << " floats\n";
  return failures_ == 0 ? 0 : 1;
}

}  // namespace graphopt::onednn::simd

int main() {
  namespace simd = graphopt::onednn::simd;
  simd::Checks checks;
  for (const int64_t length : {1, 3, 4, 7, 16, 29, 64, 131}) {
    simd::CheckProducts(checks, length);
    simd::CheckRows(checks, length);
    simd::CheckCodes(checks, length);
  }
  return checks.Finish();
}
