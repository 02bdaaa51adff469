#include "tests/simd/checks.h"

#include <iostream>

#include "backends/onednn/simd/panel.h"

namespace graphopt::testing {

void Checks::Fail(std::string_view what, int64_t index, double got, double wanted) {
  ++failures_;
  std::cout << what << ": element " << index << " is " << got << ", not " << wanted << "\n";
}

int Checks::Finish() const {
  std::cout << checks_ - failures_ << " of " << checks_ << " checks passed, on vectors of " << onednn::VectorLanes()
            << " floats\n";
  return failures_ == 0 ? 0 : 1;
}

}  // namespace graphopt::testing

int main() {
  using namespace graphopt::testing;
  Checks checks;
  for (const int64_t length : {1, 3, 4, 7, 16, 29, 64, 131}) {
    CheckProducts(checks, length);
    CheckRows(checks, length);
    CheckCodes(checks, length);
  }
  return checks.Finish();
}
