// Which random models a run covers.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace graphopt::fuzz {

inline constexpr uint64_t kQuickSeeds = 300;

// The first seed and the one after the last.
inline std::pair<uint64_t, uint64_t> Seeds(uint64_t quick_count = kQuickSeeds) {
  const char* setting = std::getenv("GRAPHOPT_SEEDS");
  if (!setting) return {0, quick_count};
  const std::pair<std::string, std::string> ends = absl::StrSplit(setting, '-');
  uint64_t first = 0;
  uint64_t last = 0;
  REQUIRE((absl::SimpleAtoi(ends.first, &first) &&
           absl::SimpleAtoi(ends.second.empty() ? ends.first : ends.second, &last)));
  return {first, last + 1};
}

}  // namespace graphopt::fuzz
