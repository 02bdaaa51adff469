// The canonical form of dims, sums and products, and printing.
#include "graphopt/ir/dim.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/support/precondition.h"
#include "ir/types/dim_algebra.h"

namespace graphopt {
namespace {

// Bounds the cost of every operation on dims.
constexpr int kMaxWeight = 48;

using Factor = std::shared_ptr<const Atom>;

std::strong_ordering CompareFactor(const Factor& a, const Factor& b) {
  return a == b ? std::strong_ordering::equal : DimAlgebra::Compare(*a, *b);
}

template <typename T, typename Order>
std::strong_ordering CompareLists(const std::vector<T>& a, const std::vector<T>& b, Order order) {
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(), order);
}

std::strong_ordering CompareFactors(const Term& a, const Term& b) {
  return CompareLists(a.factors, b.factors, CompareFactor);
}

std::string AtomToString(const Atom& atom) {
  const auto call = [&](std::string_view function, std::string_view separator) {
    const auto append = [](std::string* out, const Dim& dim) { out->append(dim.ToString()); };
    return absl::StrCat(function, "(", absl::StrJoin(atom.arguments, separator, append), ")");
  };
  switch (atom.kind) {
    case Atom::Kind::kSymbol:
      return atom.name;
    case Atom::Kind::kAnonymous:
      return "?";
    case Atom::Kind::kFloorDiv:
      return call("floordiv", ",");
    case Atom::Kind::kMin:
      return call("min", ",");
    case Atom::Kind::kMax:
      return call("max", ",");
    case Atom::Kind::kBroadcast:
      return call("broadcast", ",");
  }
  return "";
}

}  // namespace

const std::vector<Term>& DimAlgebra::TermsOf(const Dim& dim) {
  static const std::vector<Term> kNone;
  return dim.terms_ ? dim.terms_->terms : kNone;
}

const Atom* DimAlgebra::AsAtom(const Dim& dim) {
  const std::vector<Term>& terms = TermsOf(dim);
  const bool alone = dim.constant_ == 0 && terms.size() == 1 && terms[0].coefficient == 1;
  return alone && terms[0].factors.size() == 1 ? terms[0].factors[0].get() : nullptr;
}

std::vector<Term> DimAlgebra::Expand(const Dim& dim) {
  std::vector<Term> terms = TermsOf(dim);
  if (dim.constant_ != 0) terms.push_back({dim.constant_, {}});
  return terms;
}

Dim DimAlgebra::Sum(std::vector<Term> terms) {
  for (Term& term : terms) {
    std::ranges::sort(term.factors, [](const Factor& a, const Factor& b) { return CompareFactor(a, b) < 0; });
  }
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return CompareFactors(a, b) < 0; });
  Dim sum;
  Dim::Terms merged;
  for (Term& term : terms) {
    int64_t* total = nullptr;
    if (term.factors.empty()) {
      total = &sum.constant_;
    } else if (!merged.terms.empty() && CompareFactors(merged.terms.back(), term) == 0) {
      total = &merged.terms.back().coefficient;
    }
    if (!total) {
      merged.terms.push_back(std::move(term));
    } else if (__builtin_add_overflow(*total, term.coefficient, total)) {
      return Dim::Unknown();
    }
  }
  std::erase_if(merged.terms, [](const Term& term) { return term.coefficient == 0; });
  for (const Term& term : merged.terms) {
    for (const Factor& factor : term.factors) {
      ++merged.weight;
      for (const Dim& argument : factor->arguments) merged.weight += argument.terms_ ? argument.terms_->weight : 0;
    }
  }
  if (merged.weight > kMaxWeight) return Dim::Unknown();
  if (!merged.terms.empty()) sum.terms_ = std::make_shared<const Dim::Terms>(std::move(merged));
  return sum;
}

Dim DimAlgebra::FromAtom(Atom atom) {
  if (std::ranges::any_of(atom.arguments, &Dim::is_unknown)) return Dim::Unknown();
  return Sum({{1, {std::make_shared<const Atom>(std::move(atom))}}});
}

std::strong_ordering DimAlgebra::Compare(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_ || a.terms_ == b.terms_) return a.constant_ <=> b.constant_;
  if (a.is_static() != b.is_static()) return b.is_static() <=> a.is_static();
  return CompareLists(TermsOf(a), TermsOf(b), [](const Term& x, const Term& y) {
    return x.coefficient != y.coefficient ? x.coefficient <=> y.coefficient : CompareFactors(x, y);
  });
}

std::strong_ordering DimAlgebra::Compare(const Atom& a, const Atom& b) {
  const auto order = std::tie(a.kind, a.name, a.owner, a.axis, a.is_positive) <=>
                     std::tie(b.kind, b.name, b.owner, b.axis, b.is_positive);
  if (order != 0) return order;
  return CompareLists(a.arguments, b.arguments, [](const Dim& x, const Dim& y) { return Compare(x, y); });
}

Dim Dim::Symbol(std::string name) {
  return DimAlgebra::FromAtom({.kind = Atom::Kind::kSymbol, .name = std::move(name)});
}

Dim Dim::Anonymous(uint64_t owner, int axis) {
  return DimAlgebra::FromAtom({.kind = Atom::Kind::kAnonymous, .owner = owner, .axis = axis});
}

Dim Dim::Unknown() {
  static const auto kNoTerms = std::make_shared<const Terms>();
  Dim unknown;
  unknown.terms_ = kNoTerms;
  return unknown;
}

bool Dim::is_unknown() const { return terms_ && terms_->terms.empty(); }

bool Dim::is_named() const {
  for (const Term& term : DimAlgebra::TermsOf(*this)) {
    for (const Factor& factor : term.factors) {
      if (factor->kind == Atom::Kind::kAnonymous || !std::ranges::all_of(factor->arguments, &Dim::is_named)) {
        return false;
      }
    }
  }
  return !is_unknown();
}

int64_t Dim::value() const {
  if (!is_static()) throw BrokenPrecondition(ToString() + " is not static");
  return constant_;
}

bool Dim::IsSpelledLike(const Dim& other) const { return DimAlgebra::Compare(*this, other) == 0; }

size_t Dim::Hash() const {
  size_t hash = absl::HashOf(constant_);
  for (const Term& term : DimAlgebra::TermsOf(*this)) {
    hash = absl::HashOf(hash, term.coefficient);
    for (const Factor& factor : term.factors) {
      hash = absl::HashOf(hash, factor->kind, factor->name, factor->owner, factor->axis);
      for (const Dim& argument : factor->arguments) hash = absl::HashOf(hash, argument.Hash());
    }
  }
  return hash;
}

std::string Dim::ToString() const {
  if (is_unknown()) return "?";
  if (is_static()) return absl::StrCat(constant_);
  std::string text;
  for (const Term& term : DimAlgebra::Expand(*this)) {
    if (!text.empty() && term.coefficient > 0) text += "+";
    std::vector<std::string> parts;
    if (term.factors.empty() || term.coefficient < -1 || term.coefficient > 1) {
      parts.push_back(absl::StrCat(term.coefficient));
    } else if (term.coefficient == -1) {
      text += "-";
    }
    for (const Factor& factor : term.factors) parts.push_back(AtomToString(*factor));
    text += absl::StrJoin(parts, "*");
  }
  return text;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown()) return Dim::Unknown();
  if (a.is_static() || b.is_static()) {
    Dim sum = a.is_static() ? b : a;
    return __builtin_add_overflow(a.constant_, b.constant_, &sum.constant_) ? Dim::Unknown() : sum;
  }
  std::vector<Term> terms = DimAlgebra::Expand(a);
  for (Term& term : DimAlgebra::Expand(b)) terms.push_back(std::move(term));
  return DimAlgebra::Sum(std::move(terms));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) {
    int64_t product = 0;
    return __builtin_mul_overflow(a.constant_, b.constant_, &product) ? Dim::Unknown() : Dim(product);
  }
  if (a == 0 || b == 1) return a;
  if (b == 0 || a == 1) return b;
  if (a.is_unknown() || b.is_unknown()) return Dim::Unknown();
  std::vector<Term> terms;
  for (const Term& x : DimAlgebra::Expand(a)) {
    for (Term& y : DimAlgebra::Expand(b)) {
      if (__builtin_mul_overflow(x.coefficient, y.coefficient, &y.coefficient)) return Dim::Unknown();
      y.factors.insert(y.factors.end(), x.factors.begin(), x.factors.end());
      terms.push_back(std::move(y));
    }
  }
  return DimAlgebra::Sum(std::move(terms));
}

Dims ToDims(const Sizes& sizes) { return {sizes.begin(), sizes.end()}; }

std::optional<Sizes> ToSizes(const Dims& dims) {
  Sizes sizes;
  sizes.reserve(dims.size());
  for (const Dim& dim : dims) {
    if (!dim.is_static()) return std::nullopt;
    sizes.push_back(dim.value());
  }
  return sizes;
}

Dim Product(const Dims& dims) {
  Dim product = 1;
  for (const Dim& dim : dims) product = product * dim;
  return product;
}

std::string ToString(const Dims& dims) {
  const auto append = [](std::string* out, const Dim& dim) { out->append(dim.ToString()); };
  return absl::StrCat("[", absl::StrJoin(dims, ",", append), "]");
}

std::string ToString(const Sizes& sizes) { return ToString(ToDims(sizes)); }

}  // namespace graphopt
