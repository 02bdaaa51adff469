// Uses an executable as a server does.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "graphopt/lowering/executable.h"

namespace graphopt::testing {

inline constexpr int kServerThreads = 8;

// Starts `work` on that many threads at the same moment, and checks that it succeeds on each. It is given the number
// of its thread, and must not use Catch2's macros.
void CheckOnAllThreads(const std::function<absl::Status(int thread)>& work);

// Fails unless the two have the same bits.
absl::Status CheckIdentical(const std::vector<Datum>& actual, const std::vector<Datum>& expected);

// Checks that one executable gives all threads at once what another gives a single thread, on more batch sizes than it
// keeps plans for. `text` is for ParseWithConstants. Returns the steps of all plans, as PlanSummary spells them.
std::string CheckServesThreads(const std::string& text, const std::shared_ptr<const Backend>& backend);

}  // namespace graphopt::testing
