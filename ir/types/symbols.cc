#include "ir/types/symbols.h"

#include <algorithm>

#include "ir/types/dim_algebra.h"

namespace graphopt {
namespace {

using Kind = Atom::Kind;

Dim Apply(Kind kind, const Dim& a, const Dim& b) {
  if (kind == Kind::kFloorDiv) return Dim::FloorDiv(a, b);
  if (kind == Kind::kBroadcast) return Dim::Broadcast(a, b);
  return kind == Kind::kMin ? Dim::Min(a, b) : Dim::Max(a, b);
}

void CollectSymbols(const Dim& dim, Dims& symbols) {
  for (const Term& term : DimAlgebra::TermsOf(dim)) {
    for (const auto& factor : term.factors) {
      for (const Dim& argument : factor->arguments) CollectSymbols(argument, symbols);
      if (!factor->arguments.empty()) continue;
      if (Dim symbol = DimAlgebra::FromAtom(*factor); std::ranges::count(symbols, symbol) == 0) {
        symbols.push_back(std::move(symbol));
      }
    }
  }
}

bool VanishesWithFactor(const Dim& dim, const Atom& factor) {
  const Dim size = DimAlgebra::FromAtom(factor);
  const auto zeroed = [&](const Dim& part) { return part == size ? std::optional<Dim>(0) : std::nullopt; };
  if (size.AtLeast(1) == Answer::kYes || Substitute(dim, zeroed) == 0) return true;
  // A minimum, a maximum or a broadcast equals one of its arguments.
  const auto holds = [&](const Dim& argument) { return VanishesWith(dim, argument); };
  return !factor.arguments.empty() && factor.kind != Kind::kFloorDiv && std::ranges::all_of(factor.arguments, holds);
}

}  // namespace

Dim InputSymbol(std::string label, int input, int axis) {
  return DimAlgebra::FromAtom(
      {.kind = Kind::kSymbol, .name = std::move(label), .owner = static_cast<uint64_t>(input) + 1, .axis = axis});
}

Type WithOwnSymbols(Type type, int input) {
  type.contents.reset();
  for (int axis = 0; type.shape && axis < type.rank(); ++axis) {
    Dim& dim = (*type.shape)[axis];
    // The tensors of a sequence need not have one size.
    if (!dim.is_static())
      dim = dim.is_named() && type.is_tensor() ? InputSymbol(dim.ToString(), input, axis) : Dim::Unknown();
  }
  return type;
}

bool IsSymbol(const Dim& dim) {
  const Atom* atom = DimAlgebra::AsAtom(dim);
  return atom && atom->arguments.empty();
}

Dims SymbolsOf(const Dim& dim) {
  Dims symbols;
  CollectSymbols(dim, symbols);
  return symbols;
}

std::vector<Dims> ChoicesIn(const Dim& dim) {
  std::vector<Dims> choices;
  for (const Term& term : DimAlgebra::TermsOf(dim)) {
    for (const auto& factor : term.factors) {
      for (const Dim& argument : factor->arguments) std::ranges::move(ChoicesIn(argument), std::back_inserter(choices));
      if (!factor->arguments.empty() && factor->kind != Kind::kFloorDiv) choices.push_back(factor->arguments);
    }
  }
  return choices;
}

int64_t TypicalSize(const Dim& dim) {
  constexpr int64_t kTypical = 256;
  const Dim size = Substitute(dim, [&](const Dim& part) -> std::optional<Dim> {
    if (!IsSymbol(part)) return std::nullopt;
    // The first axis of an input is mostly a batch.
    const Atom& symbol = *DimAlgebra::AsAtom(part);
    return symbol.kind == Kind::kSymbol && symbol.axis == 0 ? 1 : kTypical;
  });
  return size.is_static() ? std::max<int64_t>(size.value(), 1) : kTypical;
}

Dim AsPositive(const Dim& symbol) {
  Atom atom = *DimAlgebra::AsAtom(symbol);
  atom.is_positive = true;
  return DimAlgebra::FromAtom(std::move(atom));
}

Dim WithNothingLearnt(const Dim& symbol, int input, int axis) {
  Atom atom = *DimAlgebra::AsAtom(symbol);
  if (atom.kind == Kind::kSymbol && atom.owner != 0) return InputSymbol(atom.name, input, axis);
  atom.is_positive = false;
  return DimAlgebra::FromAtom(std::move(atom));
}

Dim Substitute(const Dim& dim, absl::FunctionRef<std::optional<Dim>(const Dim&)> replacement) {
  if (dim.is_static() || dim.is_unknown()) return dim;
  Dim sum = DimAlgebra::Constant(dim);
  for (const Term& term : DimAlgebra::TermsOf(dim)) {
    Dim product = term.coefficient;
    for (const auto& factor : term.factors) {
      const Dim whole = DimAlgebra::FromAtom(*factor);
      std::optional<Dim> value = replacement(whole);
      for (const Dim& argument : value ? Dims{} : factor->arguments) {
        const Dim next = Substitute(argument, replacement);
        value = value ? Apply(factor->kind, *value, next) : next;
      }
      product = product * value.value_or(whole);
    }
    sum = sum + product;
  }
  return sum;
}

bool VanishesWith(const Dim& dim, const Dim& size) {
  if (dim == 0 || dim == size || size.AtLeast(1) == Answer::kYes) return true;
  // A sum of terms that are not negative is 0 only if each is, and a product only if a factor is.
  const std::vector<Term> terms = DimAlgebra::Expand(size);
  const auto is_size = [](const Term& term) { return DimAlgebra::Sum({term}).AtLeast(0) == Answer::kYes; };
  const auto suffices = [&](const Term& term) {
    return std::ranges::all_of(term.factors, [&](const auto& factor) { return VanishesWithFactor(dim, *factor); });
  };
  return std::ranges::all_of(terms, is_size) && std::ranges::any_of(terms, suffices);
}

}  // namespace graphopt
