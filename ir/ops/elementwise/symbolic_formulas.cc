#include "ir/ops/elementwise/symbolic_formulas.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "ir/types/dim_algebra.h"
#include "ir/types/symbols.h"

namespace graphopt::ops {
namespace {

// Rounding toward zero is rounding down only where nothing is negative.
Dim Quotient(const Dim& a, const Dim& b) {
  const Dim floor = Dim::FloorDiv(a, b);
  const bool same = (a.AtLeast(0) == Answer::kYes && b.AtLeast(0) == Answer::kYes) || floor * b == a;
  return same ? floor : Dim::Unknown();
}

Dim Choose(const Dim& condition, const Dim& if_true, const Dim& if_false) {
  if (condition == 1 || if_true == if_false) return if_true;
  return condition == 0 ? if_false : Dim::Unknown();
}

constexpr std::pair<std::string_view, SymbolicFormula> kFormulas[] = {
    {"Abs", [](const Dims& x) { return Dim::Max(x[0], 0 - x[0]); }},
    {"Add", [](const Dims& x) { return x[0] + x[1]; }},
    {"And", [](const Dims& x) { return x[0] * x[1]; }},
    {"Div", [](const Dims& x) { return Quotient(x[0], x[1]); }},
    {"Equal", [](const Dims& x) { return FromAnswer(x[0].Equals(x[1])); }},
    {"FloorMod", [](const Dims& x) { return x[0] - Dim::FloorDiv(x[0], x[1]) * x[1]; }},
    {"Greater", [](const Dims& x) { return 1 - FromAnswer(x[0].AtMost(x[1])); }},
    {"GreaterOrEqual", [](const Dims& x) { return FromAnswer(x[0].AtLeast(x[1])); }},
    {"Less", [](const Dims& x) { return 1 - FromAnswer(x[0].AtLeast(x[1])); }},
    {"LessOrEqual", [](const Dims& x) { return FromAnswer(x[0].AtMost(x[1])); }},
    {"Max", [](const Dims& x) { return std::accumulate(x.begin() + 1, x.end(), x[0], Dim::Max); }},
    {"Min", [](const Dims& x) { return std::accumulate(x.begin() + 1, x.end(), x[0], Dim::Min); }},
    {"Mul", [](const Dims& x) { return x[0] * x[1]; }},
    {"Neg", [](const Dims& x) { return 0 - x[0]; }},
    {"Not", [](const Dims& x) { return 1 - x[0]; }},
    {"Or", [](const Dims& x) { return 1 - (1 - x[0]) * (1 - x[1]); }},
    {"Sub", [](const Dims& x) { return x[0] - x[1]; }},
    {"TruncateMod", [](const Dims& x) { return x[0] - Quotient(x[0], x[1]) * x[1]; }},
    {"Where", [](const Dims& x) { return Choose(x[0], x[1], x[2]); }},
};

// Whether it is no further from 0 than the length of some axis.
bool FitsInt32(const Dim& element) {
  if (element.is_static()) return std::in_range<int32_t>(element.value());
  const Dims symbols = SymbolsOf(element);
  const auto is_bounded = [&](const Dim& dim) {
    const Dim longest = std::accumulate(symbols.begin(), symbols.end(), Dim(0), Dim::Max);
    return dim.AtMost(longest) == Answer::kYes || dim.AtMost(INT32_MAX) == Answer::kYes;
  };
  return IsSymbol(element) || (is_bounded(element) && is_bounded(0 - element));
}

// A product of different sizes counts elements, which are far too few to overflow. Powers and vast factors may.
bool FitsInt64(const Dim& element) {
  if (element.is_static()) return true;
  double most = 0;
  for (const Term& term : DimAlgebra::Expand(element)) {
    double product = std::abs(static_cast<double>(term.coefficient)) * (term.factors.empty() ? 1 : 0x1p31);
    for (size_t i = 1; i < term.factors.size(); ++i) {
      if (DimAlgebra::Compare(*term.factors[i - 1], *term.factors[i]) == 0) product *= 0x1p31;
    }
    most += product;
  }
  return most < 0x1p63;
}

}  // namespace

SymbolicFormula FindSymbolicFormula(std::string_view op) {
  const auto* found = std::ranges::find(kFormulas, op, [](const auto& row) { return row.first; });
  return found == std::end(kFormulas) ? nullptr : found->second;
}

Dim FromAnswer(Answer answer) { return answer == Answer::kUnknown ? Dim::Unknown() : Dim(answer == Answer::kYes); }

void ForgetOverflows(Type& type) {
  if (!type.contents) return;
  for (Dim& element : *type.contents) {
    if (!(type.dtype == DType::kInt32 ? FitsInt32(element) : FitsInt64(element))) element = Dim::Unknown();
  }
}

}  // namespace graphopt::ops
