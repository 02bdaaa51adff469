#include "ir/ops/regex.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace graphopt {
namespace {

constexpr char32_t kLastCharacter = 0x10FFFF;
constexpr int kMaxDepth = 64;
constexpr int kMaxCount = 1000;

bool IsAlphanumeric(char32_t c) { return c < 0x80 && absl::ascii_isalnum(c); }

}  // namespace

class Regex::Parser {
 public:
  explicit Parser(std::u32string_view pattern) : rest_(pattern) {}

  absl::StatusOr<Regex> ParseAll() {
    ABSL_ASSIGN_OR_RETURN(Regex regex, ParseChoice(0));
    if (!rest_.empty()) return Invalid("a parenthesis is not opened");
    return regex;
  }

 private:
  bool Consume(std::u32string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  char32_t Next() { return std::exchange(rest_, rest_.substr(1)).front(); }

  absl::StatusOr<Regex> ParseChoice(int depth) {
    if (depth > kMaxDepth) return Unsupported("it is nested too deeply");
    Regex choice(Kind::kChoice, {});
    do {
      Regex sequence(Kind::kSequence, {});
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
        ABSL_ASSIGN_OR_RETURN(Regex atom, ParseAtom(depth));
        ABSL_ASSIGN_OR_RETURN(atom, ParseRepeat(std::move(atom)));
        sequence.parts_.push_back(std::move(atom));
      }
      choice.parts_.push_back(std::move(sequence));
    } while (Consume(U"|"));
    return choice;
  }

  bool AtDigit(size_t offset) const { return offset < rest_.size() && rest_[offset] >= '0' && rest_[offset] <= '9'; }

  int ParseCount() {
    int count = 0;
    while (AtDigit(0)) count = std::min(count * 10 + static_cast<int>(Next() - '0'), kMaxCount + 1);
    return count;
  }

  absl::StatusOr<Regex> ParseRepeat(Regex atom) {
    Regex repeat(Kind::kRepeat, {});
    if (Consume(U"+")) {
      repeat.least_ = 1;
    } else if (Consume(U"?")) {
      repeat.most_ = 1;
    } else if (AtDigit(1) && Consume(U"{")) {
      repeat.least_ = repeat.most_ = ParseCount();
      if (Consume(U",")) repeat.most_ = AtDigit(0) ? ParseCount() : kUnbounded;
      if (!Consume(U"}") || std::max(repeat.least_, repeat.most_) > kMaxCount ||
          (repeat.most_ != kUnbounded && repeat.most_ < repeat.least_)) {
        return Invalid("a count is malformed");
      }
    } else if (!Consume(U"*")) {
      return atom;
    }
    Consume(U"?");  // Greed makes no difference to a full match.
    repeat.parts_.push_back(std::move(atom));
    return repeat;
  }

  absl::StatusOr<Regex> ParseAtom(int depth) {
    if (Consume(U"(")) {
      if (!Consume(U"?:") && Consume(U"?")) return Unsupported("flags and named groups are not implemented");
      ABSL_ASSIGN_OR_RETURN(Regex group, ParseChoice(depth + 1));
      if (!Consume(U")")) return Invalid("a parenthesis is not closed");
      return group;
    }
    Regex atom(Kind::kAssertion, {});
    for (const std::u32string_view spelling : {U"^", U"$", U"\\A", U"\\z", U"\\b", U"\\B"}) {
      atom.assertion_ = spelling.back();
      if (Consume(spelling)) return atom;
    }
    if (std::u32string_view(U"*+?").find(rest_[0]) != std::u32string_view::npos) {
      return Invalid("there is nothing to repeat");
    }
    atom.kind_ = Kind::kCharacter;
    if (Consume(U".")) {
      atom.ranges_ = Complement({{'\n', '\n'}});
    } else {
      ABSL_ASSIGN_OR_RETURN(atom.ranges_, Consume(U"[") ? ParseClass() : ParseCharacter());
    }
    return atom;
  }

  absl::StatusOr<Ranges> ParseClass() {
    const bool negated = Consume(U"^");
    Ranges ranges;
    do {
      if (rest_.starts_with(U"[:")) return Unsupported("named classes are not implemented");
      ABSL_ASSIGN_OR_RETURN(Ranges item, ParseCharacter());
      if (IsOneCharacter(item) && !rest_.starts_with(U"-]") && Consume(U"-")) {
        ABSL_ASSIGN_OR_RETURN(const Ranges last, ParseCharacter());
        if (!IsOneCharacter(last) || last < item) return Invalid("a range of characters is malformed");
        item[0].second = last[0].first;
      }
      ranges.insert(ranges.end(), item.begin(), item.end());
    } while (!Consume(U"]"));
    return negated ? Complement(std::move(ranges)) : ranges;
  }

  // A literal or an escape.
  absl::StatusOr<Ranges> ParseCharacter() {
    const bool escaped = Consume(U"\\");
    if (rest_.empty()) return Invalid("it ends too early");
    const char32_t c = Next();
    if (!escaped || !IsAlphanumeric(c)) return Ranges{{c, c}};
    if (const size_t index = std::u32string_view(U"afnrtv").find(c); index != std::u32string_view::npos) {
      return Ranges{{U"\a\f\n\r\t\v"[index], U"\a\f\n\r\t\v"[index]}};
    }
    Ranges ranges;
    if (c == 'd' || c == 'D') ranges = {{'0', '9'}};
    if (c == 's' || c == 'S') ranges = {{'\t', '\n'}, {'\f', '\r'}, {' ', ' '}};
    if (c == 'w' || c == 'W') ranges = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    if (ranges.empty())
      return Unsupported("the escape \\", std::string(1, static_cast<char>(c)), " is not implemented");
    return absl::ascii_isupper(c) ? Complement(std::move(ranges)) : ranges;
  }

  static bool IsOneCharacter(const Ranges& ranges) { return ranges.size() == 1 && ranges[0].first == ranges[0].second; }

  static Ranges Complement(Ranges ranges) {
    std::ranges::sort(ranges);
    Ranges gaps;
    char32_t next = 0;
    for (const auto& [first, last] : ranges) {
      if (first > next) gaps.emplace_back(next, first - 1);
      next = std::max<char32_t>(next, last + 1);
    }
    gaps.emplace_back(next, kLastCharacter);
    return gaps;
  }

  std::u32string_view rest_;
};

absl::StatusOr<Regex> Regex::Parse(std::u32string_view pattern) { return Parser(pattern).ParseAll(); }

bool Regex::HoldsAt(std::u32string_view text, size_t position) const {
  if (kind_ == Kind::kCharacter) {
    return position < text.size() &&
           std::ranges::any_of(
               ranges_,
               [&](const auto& range) { return range.first <= text[position] && text[position] <= range.second; });
  }
  if (assertion_ == '^' || assertion_ == 'A') return position == 0;
  if (assertion_ == '$' || assertion_ == 'z') return position == text.size();
  const auto in_word = [&](size_t i) { return i < text.size() && (IsAlphanumeric(text[i]) || text[i] == '_'); };
  return ((position > 0 && in_word(position - 1)) != in_word(position)) == (assertion_ == 'b');
}

Regex::Positions Regex::Repeat(std::u32string_view text, Positions starts) const {
  for (int count = 0; count < least_; ++count) {
    Positions next = parts_[0].Advance(text, starts);
    if (next == starts) break;
    starts = std::move(next);
  }
  Positions ends = starts;
  for (int count = least_; count != most_ && !starts.empty(); ++count) {
    starts = parts_[0].Advance(text, std::move(starts));
    std::erase_if(starts, [&](size_t position) { return !ends.insert(position).second; });
  }
  return ends;
}

Regex::Positions Regex::Advance(std::u32string_view text, Positions starts) const {
  if (kind_ == Kind::kRepeat) return Repeat(text, std::move(starts));
  if (kind_ == Kind::kSequence) {
    for (const Regex& part : parts_) starts = part.Advance(text, std::move(starts));
    return starts;
  }
  Positions ends;
  if (kind_ == Kind::kChoice) {
    for (const Regex& part : parts_) ends.merge(part.Advance(text, starts));
    return ends;
  }
  for (const size_t start : starts) {
    if (HoldsAt(text, start)) ends.insert(kind_ == Kind::kCharacter ? start + 1 : start);
  }
  return ends;
}

}  // namespace graphopt
