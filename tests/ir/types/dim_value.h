// Evaluates a dim with plain integers, to hold what was inferred against what happens.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "ir/types/dim_algebra.h"

namespace graphopt::testing {

using Bindings = std::map<std::string, int64_t>;

inline int64_t FloorQuotient(int64_t a, int64_t b) {
  return static_cast<int64_t>(std::floor(static_cast<long double>(a) / static_cast<long double>(b)));
}

// `dim` must be named.
inline int64_t ValueAt(const Dim& dim, const Bindings& symbols) {
  int64_t sum = 0;
  for (const Term& term : DimAlgebra::Expand(dim)) {
    int64_t product = term.coefficient;
    for (const auto& atom : term.factors) {
      Sizes arguments;
      for (const Dim& argument : atom->arguments) arguments.push_back(ValueAt(argument, symbols));
      if (atom->kind == Atom::Kind::kFloorDiv) {
        product *= FloorQuotient(arguments[0], arguments[1]);
      } else if (atom->kind == Atom::Kind::kMin || atom->kind == Atom::Kind::kMax) {
        product *= atom->kind == Atom::Kind::kMin ? std::ranges::min(arguments) : std::ranges::max(arguments);
      } else {
        product *= symbols.at(atom->name);
      }
    }
    sum += product;
  }
  return sum;
}

}  // namespace graphopt::testing
