// The canonical form behind Dim: a constant plus a sorted sum of terms, each a coefficient times a sorted product of
// atoms.
#pragma once

#include <compare>
#include <memory>
#include <string>
#include <vector>

#include "graphopt/ir/dim.h"

namespace graphopt {

// What a polynomial cannot look into.
struct Atom {
  enum class Kind : uint8_t { kSymbol, kAnonymous, kFloorDiv, kMin, kMax, kBroadcast };

  Kind kind;
  Dims arguments;
  std::string name;
  uint64_t owner = 0;
  int axis = 0;
  // Of a symbol.
  bool is_positive = false;
};

struct Term {
  int64_t coefficient;
  std::vector<std::shared_ptr<const Atom>> factors;
};

struct Dim::Terms {
  std::vector<Term> terms;  // Empty only for Unknown.
  int weight = 0;           // Atoms at any depth.
};

class DimAlgebra {
 public:
  static int64_t Constant(const Dim& dim) { return dim.constant_; }
  static const std::vector<Term>& TermsOf(const Dim& dim);
  // The atom, if `dim` is just that.
  static const Atom* AsAtom(const Dim& dim);

  // Sorts and merges `terms`, among which one without factors is a constant.
  static Dim Sum(std::vector<Term> terms);
  // All terms, the constant among them.
  static std::vector<Term> Expand(const Dim& dim);
  static Dim FromAtom(Atom atom);

  // A total order that does not depend on addresses.
  static std::strong_ordering Compare(const Dim& a, const Dim& b);
  static std::strong_ordering Compare(const Atom& a, const Atom& b);
};

}  // namespace graphopt
