// Questions about dims, and the operations whose simplification depends on the answers.
#include <algorithm>
#include <numeric>

#include "ir/types/dim_algebra.h"

namespace graphopt {
namespace {

using Kind = Atom::Kind;

// How many atoms one proof may open up.
constexpr int kProofDepth = 4;
// The search tries them in every order, so it is not begun on a sum that has more than this many.
constexpr int kMostToOpen = 3;

int64_t FloorDivide(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

bool ProveNonNegative(const Dim& dim, int depth);

bool IsNonNegative(const Atom& atom, int depth) {
  const auto holds = [&](const Dim& argument) { return ProveNonNegative(argument, depth); };
  if (atom.kind == Kind::kBroadcast) return true;
  return atom.kind == Kind::kMax ? std::ranges::any_of(atom.arguments, holds)
                                 : std::ranges::all_of(atom.arguments, holds);
}

// Proves rest + coefficient * atom >= 0 from the atom's definition.
bool ProveByOpening(const Dim& rest, int64_t coefficient, const Atom& atom, int depth) {
  const auto holds = [&](const Dim& argument) { return ProveNonNegative(rest + argument * coefficient, depth); };
  if (atom.kind == Kind::kBroadcast) {
    // It is one of its arguments, and the largest if none is 0.
    const auto is_positive = [&](const Dim& argument) { return ProveNonNegative(argument - 1, depth); };
    const bool bounded_by_each = coefficient > 0 && std::ranges::all_of(atom.arguments, is_positive);
    return bounded_by_each ? std::ranges::any_of(atom.arguments, holds) : std::ranges::all_of(atom.arguments, holds);
  }
  if (atom.kind == Kind::kMin || atom.kind == Kind::kMax) {
    const bool bounded_by_each = (atom.kind == Kind::kMax) == (coefficient > 0);
    return bounded_by_each ? std::ranges::any_of(atom.arguments, holds) : std::ranges::all_of(atom.arguments, holds);
  }
  if (atom.kind != Kind::kFloorDiv || !atom.arguments[1].is_static() || atom.arguments[1].value() <= 0) return false;
  // a - (d - 1) <= d * floor(a / d) <= a, and an integer above -1 is not negative.
  const Dim slack = atom.arguments[1] - 1;
  const Dim scaled_bound = coefficient > 0 ? atom.arguments[0] - slack : atom.arguments[0];
  return ProveNonNegative(rest * atom.arguments[1] + scaled_bound * coefficient + slack, depth);
}

// A lower bound of a sum of terms that are not negative. The search for a better one ends at 0.
int64_t Least(const Dim& dim, int depth) {
  const auto is_positive = [&](const auto& atom) {
    return atom->is_positive || (depth > 0 && !atom->arguments.empty() && ProveByOpening(-1, 1, *atom, depth - 1));
  };
  int64_t least = DimAlgebra::Constant(dim);
  for (const Term& term : DimAlgebra::TermsOf(dim)) {
    if (least < 0 && std::ranges::all_of(term.factors, is_positive)) least += term.coefficient;
  }
  return least;
}

bool ProveNonNegative(const Dim& dim, int depth) {
  if (dim.is_static()) return dim.value() >= 0;
  if (dim.is_unknown()) return false;
  const std::vector<Term>& terms = DimAlgebra::TermsOf(dim);
  const auto is_non_negative = [&](const Term& term) {
    return term.coefficient > 0 &&
           std::ranges::all_of(term.factors, [&](const auto& atom) { return IsNonNegative(*atom, depth); });
  };
  if (std::ranges::all_of(terms, is_non_negative) && Least(dim, depth) >= 0) return true;
  const auto can_open = [](const Term& term) {
    return term.factors.size() == 1 && !term.factors[0]->arguments.empty();
  };
  if (depth == 0 || std::ranges::count_if(terms, can_open) > kMostToOpen) return false;
  return std::ranges::any_of(terms, [&](const Term& term) {
    return can_open(term) &&
           ProveByOpening(dim - DimAlgebra::Sum({term}), term.coefficient, *term.factors[0], depth - 1);
  });
}

// `dim` / `divisor`, if each term is a multiple of it.
std::optional<Dim> DivideTerms(const Dim& dim, const Term& divisor) {
  std::vector<Term> terms = DimAlgebra::Expand(dim);
  for (Term& term : terms) {
    if (divisor.coefficient <= 0 || term.coefficient % divisor.coefficient != 0) return std::nullopt;
    term.coefficient /= divisor.coefficient;
    for (const auto& factor : divisor.factors) {
      const auto twin =
          std::ranges::find_if(term.factors, [&](const auto& own) { return DimAlgebra::Compare(*own, *factor) == 0; });
      if (twin == term.factors.end()) return std::nullopt;
      term.factors.erase(twin);
    }
  }
  return DimAlgebra::Sum(std::move(terms));
}

// floor(`dim` / `divisor`) for a positive divisor.
Dim DivideByConstant(const Dim& dim, int64_t divisor) {
  // floor((d*q + r) / d) = q + floor(r / d).
  std::vector<Term> quotient = {{FloorDivide(DimAlgebra::Constant(dim), divisor), {}}};
  const int64_t left = DimAlgebra::Constant(dim) % divisor;
  const int64_t offset = left < 0 ? left + divisor : left;
  std::vector<Term> rest;
  int64_t common = divisor;
  for (const Term& term : DimAlgebra::TermsOf(dim)) {
    if (term.coefficient % divisor == 0) {
      quotient.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.push_back(term);
      common = std::gcd(common, term.coefficient % divisor);
    }
  }
  Dim whole = DimAlgebra::Sum(std::move(quotient));
  if (rest.empty()) return whole;
  // floor((g*r + c) / (g*d)) = floor((r + floor(c / g)) / d).
  for (Term& term : rest) term.coefficient /= common;
  const Dim numerator = DimAlgebra::Sum(std::move(rest));
  const Dim reduced_offset = offset / common;
  const Dim reduced_divisor = divisor / common;
  // floor((floor(a / b) + c) / d) = floor((a + b*c) / (b*d)).
  const Atom* inner = DimAlgebra::AsAtom(numerator);
  if (inner && inner->kind == Kind::kFloorDiv && inner->arguments[1].is_static() && inner->arguments[1].value() > 0) {
    const Dim& b = inner->arguments[1];
    return whole + Dim::FloorDiv(inner->arguments[0] + b * reduced_offset, b * reduced_divisor);
  }
  return whole + DimAlgebra::FromAtom({Kind::kFloorDiv, {numerator + reduced_offset, reduced_divisor}});
}

// An associative, commutative and idempotent `kind` of `a` and `b`.
Dim Combine(Kind kind, const Dim& a, const Dim& b) {
  Dims arguments;
  for (const Dim* dim : {&a, &b}) {
    const Atom* atom = DimAlgebra::AsAtom(*dim);
    if (atom && atom->kind == kind) {
      arguments.insert(arguments.end(), atom->arguments.begin(), atom->arguments.end());
    } else {
      arguments.push_back(*dim);
    }
  }
  std::ranges::sort(arguments, [](const Dim& x, const Dim& y) { return DimAlgebra::Compare(x, y) < 0; });
  arguments.erase(std::ranges::unique(arguments).begin(), arguments.end());
  return arguments.size() == 1 ? arguments[0] : DimAlgebra::FromAtom({kind, std::move(arguments)});
}

}  // namespace

Answer Dim::AtMost(const Dim& other) const {
  if (is_static() && other.is_static()) return value() <= other.value() ? Answer::kYes : Answer::kNo;
  if (ProveNonNegative(other - *this, kProofDepth)) return Answer::kYes;
  return ProveNonNegative(*this - other - 1, kProofDepth) ? Answer::kNo : Answer::kUnknown;
}

Answer Dim::Equals(const Dim& other) const {
  if (*this == other) return Answer::kYes;
  const Answer below = AtMost(other);
  const Answer above = AtLeast(other);
  if (below == Answer::kNo || above == Answer::kNo) return Answer::kNo;
  return below == Answer::kYes && above == Answer::kYes ? Answer::kYes : Answer::kUnknown;
}

Dim Dim::FloorDiv(const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown() || b == 0) return Unknown();
  if (b.is_static()) return b.value() > 0 ? DivideByConstant(a, b.value()) : FloorDiv(a * -1, b * -1);
  if (a == b) return 1;
  if (const std::vector<Term> divisor = DimAlgebra::Expand(b); divisor.size() == 1) {
    if (std::optional<Dim> quotient = DivideTerms(a, divisor[0])) return *quotient;
  }
  return DimAlgebra::FromAtom({Kind::kFloorDiv, {a, b}});
}

Dim Dim::CeilDiv(const Dim& a, const Dim& b) {
  if (b.is_static() && b.value() < 0) return CeilDiv(a * -1, b * -1);
  // The first form suits proofs about sizes, and the second cannot overflow.
  const bool is_size = !(a.is_static() && b.is_static()) && b.AtLeast(0) == Answer::kYes;
  return is_size ? FloorDiv(a + b - 1, b) : FloorDiv(a * -1, b) * -1;
}

Dim Dim::Min(const Dim& a, const Dim& b) {
  if (a.AtMost(b) == Answer::kYes) return a;
  return b.AtMost(a) == Answer::kYes ? b : Combine(Kind::kMin, a, b);
}

Dim Dim::Max(const Dim& a, const Dim& b) {
  if (b.AtMost(a) == Answer::kYes) return a;
  return a.AtMost(b) == Answer::kYes ? b : Combine(Kind::kMax, a, b);
}

Dim Dim::Broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  // A size that cannot be 1 is the result, since the other must give way.
  if (a.is_static() || (!b.is_static() && a.Equals(1) == Answer::kNo)) return a;
  if (b.Equals(1) == Answer::kNo) return b;
  // The smaller size gives way too, unless it is a 0 beside a 1. So a table that is sliced to a length has that length.
  const auto yields_to = [](const Dim& small, const Dim& large) {
    return small.AtMost(large) == Answer::kYes && small.AtLeast(Min(large, 1)) == Answer::kYes;
  };
  if (yields_to(b, a)) return a;
  if (yields_to(a, b)) return b;
  return Combine(Kind::kBroadcast, a, b);
}

}  // namespace graphopt
