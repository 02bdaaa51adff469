// Ops on strings and tokens.
#include <algorithm>
#include <clocale>
#include <cwctype>
#include <filesystem>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/elementwise/map.h"
#include "re2/re2.h"

namespace graphopt::ops {
namespace {

using Strings = std::vector<std::string>;

absl::Status CheckStrings(const InferContext& c) {
  return c.dtype(0) == DType::kString ? absl::OkStatus() : Invalid("it needs strings, not ", c.type(0).ToString());
}

enum class Case : uint8_t { kUnchanged, kLower, kUpper };

absl::StatusOr<std::string> ToCase(Case wanted, const std::string& text) {
  if (wanted == Case::kUnchanged) return text;
  static const auto kUnicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (!kUnicode) return Unsupported("changing case needs the locale C.UTF-8");
  try {
    // A path is the standard library's one converter between UTF-8 and UTF-32 that is not deprecated.
    std::u32string characters = std::filesystem::path(text).u32string();
    for (char32_t& c : characters) c = wanted == Case::kLower ? towlower_l(c, kUnicode) : towupper_l(c, kUnicode);
    return std::filesystem::path(characters).string();
  } catch (const std::filesystem::filesystem_error&) {
    return Invalid(Quoted(text), " is not UTF-8");
  }
}

struct StringConcat {
  static constexpr OpInfo kInfo{"StringConcat", 2, kElementwise};

  absl::Status Infer(InferContext& c) const {
    ABSL_RETURN_IF_ERROR(CheckStrings(c));
    ABSL_RETURN_IF_ERROR(c.CheckSameDType(0, 1));
    return InferBroadcast(c, kInfo.name, DType::kString);
  }

  absl::Status Evaluate(EvalContext& c) const {
    Tensor result = c.NewResult();
    for (const Tensor& operand : {c.tensor(0), c.tensor(1)}) {
      const Tensor part = ReadWindow(operand, {0, BroadcastStrides(operand.sizes(), result.rank())}, result.sizes());
      for (int64_t i = 0; i < result.num_elements(); ++i) {
        result.mutable_values<std::string>()[i] += part.values<std::string>()[i];
      }
    }
    return c.Yield(std::move(result));
  }
};

// Results: the pieces along a new last axis, filled up with empty strings, and their number.
struct StringSplit {
  static constexpr OpInfo kInfo{"StringSplit", 1};
  std::optional<std::string> delimiter;
  std::optional<int64_t> maxsplit;

  void Fields(FieldVisitor& f) { f("delimiter", delimiter), f("maxsplit", maxsplit); }

  absl::Status Infer(InferContext& c) const {
    ABSL_RETURN_IF_ERROR(CheckStrings(c));
    Dims dims = c.dims(0);
    dims.push_back(Dim::Unknown());
    return c.YieldAll({{DType::kString, dims}, {DType::kInt64, c.dims(0)}});
  }

  Strings Split(std::string_view text) const {
    const bool at_spaces = !delimiter || delimiter->empty();
    Strings pieces;
    while (true) {
      if (at_spaces) text = absl::StripAsciiWhitespace(text);
      if (text.empty() && (at_spaces || pieces.empty())) return pieces;
      size_t end = at_spaces ? text.find_first_of(" \t\n\v\f\r") : text.find(*delimiter);
      if (maxsplit == std::ssize(pieces)) end = std::string_view::npos;
      pieces.emplace_back(text.substr(0, end));
      if (end == std::string_view::npos) return pieces;
      text.remove_prefix(end + (at_spaces ? 1 : delimiter->size()));
    }
  }

  absl::Status Evaluate(EvalContext& c) const {
    std::vector<Strings> rows;
    Sizes counts;
    for (const std::string& text : c.tensor(0).values<std::string>()) {
      counts.push_back(std::ssize(rows.emplace_back(Split(text))));
    }
    Sizes sizes = c.tensor(0).sizes();
    sizes.push_back(counts.empty() ? 0 : std::ranges::max(counts));
    Tensor pieces(DType::kString, sizes);
    for (size_t i = 0; i < rows.size(); ++i) {
      std::ranges::move(rows[i], pieces.mutable_values<std::string>().begin() + i * sizes.back());
    }
    return c.YieldAll({pieces, Tensor::FromInts(DType::kInt64, c.tensor(0).sizes(), counts)});
  }
};

// Drops the stop words and changes the case of the rest, by Unicode's rules for single letters in every locale.
struct StringNormalizer {
  static constexpr OpInfo kInfo{"StringNormalizer", 1};
  Case case_change_action = Case::kUnchanged;
  bool is_case_sensitive = false;
  std::optional<std::string> locale;
  Strings stopwords;

  void Fields(FieldVisitor& f) {
    f.Enum("case_change_action", case_change_action, {"NONE", "LOWER", "UPPER"});
    f("is_case_sensitive", is_case_sensitive), f("locale", locale), f("stopwords", stopwords);
  }

  absl::Status Infer(InferContext& c) const {
    ABSL_RETURN_IF_ERROR(CheckStrings(c));
    if (c.rank(0) == 1) return c.Yield(DType::kString, {Dim::Unknown()});
    if (c.rank(0) == 2 && c.type(0).dim(0).Equals(1) != Answer::kNo)
      return c.Yield(DType::kString, {1, Dim::Unknown()});
    return Invalid("it needs one row of strings, not ", c.type(0).ToString());
  }

  absl::Status Evaluate(EvalContext& c) const {
    const Case compared = is_case_sensitive ? Case::kUnchanged : Case::kLower;
    std::set<std::string> dropped;
    for (const std::string& word : stopwords) {
      ABSL_ASSIGN_OR_RETURN(std::string key, ToCase(compared, word));
      dropped.insert(std::move(key));
    }
    Strings kept;
    for (const std::string& word : c.tensor(0).values<std::string>()) {
      ABSL_ASSIGN_OR_RETURN(const std::string key, ToCase(compared, word));
      if (dropped.contains(key)) continue;
      ABSL_ASSIGN_OR_RETURN(kept.emplace_back(), ToCase(case_change_action, word));
    }
    if (kept.empty()) kept.emplace_back();
    Sizes sizes = c.tensor(0).sizes();
    sizes.back() = std::ssize(kept);
    return c.Yield(Tensor::Of(sizes, kept));
  }
};

struct RegexFullMatch {
  static constexpr OpInfo kInfo{"RegexFullMatch", 1, kElementwise};
  std::string pattern;

  void Fields(FieldVisitor& f) { f("pattern", pattern); }

  absl::Status Infer(InferContext& c) const {
    ABSL_RETURN_IF_ERROR(CheckStrings(c));
    return c.Yield(DType::kBool, c.dims(0));
  }

  absl::Status Evaluate(EvalContext& c) const {
    const RE2 regex(pattern, RE2::Quiet);
    if (!regex.ok()) return Invalid("the pattern ", Quoted(pattern), " is wrong: ", Quoted(regex.error()));
    Sizes matches;
    for (const std::string& text : c.tensor(0).values<std::string>())
      matches.push_back(RE2::FullMatch(text, regex) ? 1 : 0);
    return c.YieldInts(matches);
  }
};

// Counts the n-grams of a pool in each row. Integer tokens are handled as their spellings.
struct TfIdfVectorizer {
  static constexpr OpInfo kInfo{"TfIdfVectorizer", 1};
  enum class Mode : uint8_t { kCount, kWeight, kWeightedCount };
  Mode mode = Mode::kCount;
  int64_t min_gram_length = 1;
  int64_t max_gram_length = 1;
  int64_t max_skip_count = 0;
  // Where in the pool the 1-grams start, where the 2-grams, and so on.
  Sizes ngram_counts;
  // The result's column for each n-gram of the pool.
  Sizes ngram_indexes;
  Sizes pool_int64s;
  Strings pool_strings;
  std::vector<float> weights;

  void Fields(FieldVisitor& f) {
    f.Enum("mode", mode, {"TF", "IDF", "TFIDF"});
    f("min_gram_length", min_gram_length), f("max_gram_length", max_gram_length), f("max_skip_count", max_skip_count);
    f("ngram_counts", ngram_counts), f("ngram_indexes", ngram_indexes);
    f("pool_int64s", pool_int64s), f("pool_strings", pool_strings), f("weights", weights);
  }

  absl::Status Infer(InferContext& c) const {
    if (c.rank(0) < 1 || c.rank(0) > 2 || !(pool_strings.empty() ? IsInteger(c.dtype(0)) : CheckStrings(c).ok())) {
      return Invalid("it needs rows of tokens like those of its pool, not ", c.type(0).ToString());
    }
    if (ngram_indexes.empty() || std::ranges::min(ngram_indexes) < 0 || std::ranges::max(ngram_indexes) == INT64_MAX ||
        min_gram_length < 1 || max_skip_count < 0 || (!weights.empty() && weights.size() != ngram_indexes.size())) {
      return Invalid("its indexes, lengths or weights are malformed");
    }
    Dims dims = c.dims(0);
    dims.back() = std::ranges::max(ngram_indexes) + 1;
    return c.Yield(DType::kFloat32, std::move(dims));
  }

  static Strings Spell(const Sizes& tokens) {
    Strings spellings;
    for (const int64_t token : tokens) spellings.push_back(absl::StrCat(token));
    return spellings;
  }

  // The number of each n-gram of the pool.
  absl::StatusOr<std::map<Strings, size_t>> NumberGrams() const {
    const Strings pool = pool_strings.empty() ? Spell(pool_int64s) : pool_strings;
    std::map<Strings, size_t> numbers;
    size_t number = 0;
    for (int64_t length = 1; length <= std::ssize(ngram_counts); ++length) {
      const int64_t first = ngram_counts[length - 1];
      const int64_t end = length < std::ssize(ngram_counts) ? ngram_counts[length] : std::ssize(pool);
      if (first < 0 || first > end || end > std::ssize(pool)) return Invalid("its ngram_counts do not fit its pool");
      for (int64_t at = first; at + length <= end; at += length) {
        numbers.emplace(Strings(pool.begin() + at, pool.begin() + at + length), number++);
      }
    }
    if (number > ngram_indexes.size()) return Invalid("it has fewer ngram_indexes than n-grams");
    return numbers;
  }

  void CountRow(absl::Span<const std::string> row, const std::map<Strings, size_t>& numbers, double* columns) const {
    const int64_t longest = std::min(max_gram_length, std::ssize(ngram_counts));
    for (int64_t step = 1; step - 1 <= max_skip_count && step <= std::ssize(row); ++step) {
      for (size_t first = 0; first < row.size(); ++first) {
        Strings gram;
        for (size_t at = first; at < row.size() && std::ssize(gram) < longest; at += step) {
          gram.push_back(row[at]);
          // A 1-gram is the same for every step.
          if (std::ssize(gram) < min_gram_length || (gram.size() == 1 && step > 1)) continue;
          const auto found = numbers.find(gram);
          if (found == numbers.end()) continue;
          const double weight = mode == Mode::kCount || weights.empty() ? 1 : weights[found->second];
          double& column = columns[ngram_indexes[found->second]];
          column = mode == Mode::kWeight ? weight : column + weight;
        }
      }
    }
  }

  absl::Status Evaluate(EvalContext& c) const {
    ABSL_ASSIGN_OR_RETURN(const auto numbers, NumberGrams());
    const Tensor& data = c.tensor(0);
    const Tensor tokens = pool_strings.empty() ? Tensor::Of(data.sizes(), Spell(data.ToInts())) : data;
    const int64_t length = data.size(-1);
    const int64_t width = c.result_sizes().back();
    std::vector<double> counts(*CountElements(c.result_sizes()));
    for (int64_t row = 0; row * width < std::ssize(counts); ++row) {
      CountRow(tokens.values<std::string>().subspan(row * length, length), numbers, &counts[row * width]);
    }
    return c.YieldDoubles(counts);
  }

  void Cost(CostContext& c) const {
    c.AddSteps(16 * CostContext::Extent(c.dims(0)) *
               std::min(CostContext::Extent({max_skip_count}), CostContext::Extent(c.dims(0, -1))));
  }
};

}  // namespace

void RegisterTextOps(OpRegistry& registry) {
  registry.Register<RegexFullMatch, StringConcat, StringNormalizer, StringSplit, TfIdfVectorizer>();
}

}  // namespace graphopt::ops
