// Regular expressions in RE2's syntax, without flags and Unicode classes. Matching does not backtrack, so its stack
// does not grow with the text.
#pragma once

#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "graphopt/ir/status.h"

namespace graphopt {

class Regex {
 public:
  static absl::StatusOr<Regex> Parse(std::u32string_view pattern);

  bool MatchesAllOf(std::u32string_view text) const { return Advance(text, {0}).contains(text.size()); }

 private:
  class Parser;
  enum class Kind : uint8_t { kCharacter, kAssertion, kSequence, kChoice, kRepeat };
  using Ranges = std::vector<std::pair<char32_t, char32_t>>;
  using Positions = std::set<size_t>;
  static constexpr int kUnbounded = -1;

  Regex(Kind kind, std::vector<Regex> parts) : kind_(kind), parts_(std::move(parts)) {}

  // Where the matches that start at one of `starts` end.
  Positions Advance(std::u32string_view text, Positions starts) const;
  Positions Repeat(std::u32string_view text, Positions starts) const;
  bool HoldsAt(std::u32string_view text, size_t position) const;

  Kind kind_;
  std::vector<Regex> parts_;
  // The characters that match, from first to last.
  Ranges ranges_;
  // The letter of the escape that spells the assertion.
  char32_t assertion_ = 0;
  int least_ = 0;
  int most_ = kUnbounded;
};

}  // namespace graphopt
