// Decides which layers get a wider form than the narrowest.
#pragma once

#include "passes/quantize/writer.h"

namespace graphopt::quantize {

struct Candidate {
  // From narrow to wide. The last is kFloat.
  std::vector<Form> forms;
  // As in QuantizeReport.
  double effect = 0;
  // What the narrowest form saves: bytes or multiplications.
  double saving = 0;
};

// Each entry is a unit that takes its next form.
struct WideningOrder {
  std::vector<int> steps;
  // So many of the first are worth their cost in any case.
  size_t worthwhile = 0;
};

// The squares of the effects roughly add up. So the steps that remove most of that sum for their cost come first.
// The worthwhile ones give up at most `most_share` of all savings.
WideningOrder OrderWidening(const std::vector<Candidate>& candidates, double most_share);

std::vector<Form> FormsAfter(const std::vector<Candidate>& candidates, absl::Span<const int> steps);

}  // namespace graphopt::quantize
