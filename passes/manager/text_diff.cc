#include "passes/manager/text_diff.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "absl/strings/str_cat.h"

namespace graphopt {
namespace {

using Lines = std::vector<std::string_view>;

constexpr int kContext = 2;

Lines SplitLines(std::string_view text) {
  Lines lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

// For each line of `after`, the line of `before` that it continues, or -1. The nth copy of a line is paired with the
// nth, and the longest increasing run of those pairs is kept.
std::vector<int> PairLines(const Lines& before, const Lines& after) {
  std::unordered_map<std::string_view, std::vector<int>> places;
  for (int i = static_cast<int>(before.size()) - 1; i >= 0; --i) places[before[i]].push_back(i);
  std::vector<int> twin(after.size(), -1);
  std::vector<int> previous(after.size(), -1);
  // For each length, the run of that length that ends earliest in `before`.
  std::vector<int> ends;
  for (int i = 0; i < std::ssize(after); ++i) {
    std::vector<int>& candidates = places[after[i]];
    if (candidates.empty()) continue;
    twin[i] = candidates.back();
    candidates.pop_back();
    const auto end = std::ranges::lower_bound(ends, twin[i], {}, [&](int line) { return twin[line]; });
    if (end != ends.begin()) previous[i] = end[-1];
    (end == ends.end() ? ends.emplace_back() : *end) = i;
  }
  std::vector<int> kept(after.size(), -1);
  for (int i = ends.empty() ? -1 : ends.back(); i >= 0; i = previous[i]) kept[i] = twin[i];
  return kept;
}

struct Row {
  char mark;
  std::string_view text;
  // How many lines of each text come before it.
  int before;
  int after;
};

std::vector<Row> Align(const Lines& before, const Lines& after) {
  const std::vector<int> kept = PairLines(before, after);
  std::vector<Row> rows;
  int a = 0;
  int b = 0;
  for (int next = 0; next <= std::ssize(after); ++next) {
    const bool is_end = next == std::ssize(after);
    if (!is_end && kept[next] < 0) continue;
    for (; a < (is_end ? std::ssize(before) : kept[next]); ++a) rows.push_back({'-', before[a], a, b});
    for (; b < next; ++b) rows.push_back({'+', after[b], a, b});
    rows.push_back({' ', is_end ? "" : after[b], a++, b++});
  }
  return rows;
}

}  // namespace

std::string UnifiedDiff(std::string_view before, std::string_view after) {
  // The last row only marks the end.
  const std::vector<Row> rows = Align(SplitLines(before), SplitLines(after));
  const int count = static_cast<int>(rows.size()) - 1;
  std::string diff;
  for (int first = 0; first < count; ++first) {
    if (rows[first].mark == ' ') continue;
    int last = first;
    for (int i = first; i < count && i <= last + 2 * kContext + 1; ++i) {
      if (rows[i].mark != ' ') last = i;
    }
    const Row* begin = &rows[std::max(first - kContext, 0)];
    const Row* end = &rows[std::min(last + kContext + 1, count)];
    absl::StrAppend(&diff, "@@ -", begin->before + 1, ",", end->before - begin->before, " +", begin->after + 1, ",",
                    end->after - begin->after, " @@\n");
    for (const Row* row = begin; row != end; ++row) absl::StrAppend(&diff, std::string(1, row->mark), row->text, "\n");
    first = last;
  }
  return diff;
}

}  // namespace graphopt
