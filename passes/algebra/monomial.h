// A product of floats with its grouping taken away, for rules that must see through any order of the factors.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "graphopt/ir/builder.h"

namespace graphopt {

bool HasOneElement(const Value* value);

// The constant times each value to its power. It forgets the shapes of constants whose elements are all one number.
struct Monomial {
  enum Roots : uint8_t { kKeepRoots, kThroughRoots };

  double constant = 1;
  // No value twice, and no power of 0.
  std::vector<std::pair<Value*, double>> powers;

  // Looks through a few levels of Mul, Div, Neg and Reciprocal. Looking through Sqrt takes its factors to be positive.
  static Monomial Of(Value* value, Roots roots = kKeepRoots);
  // By `value` to this power, taken apart in the same way.
  void Multiply(Value* value, double power, Roots roots = kKeepRoots);

  // Removes the first factor of this power that `read` gives something true for, and returns that.
  template <typename Read>
  std::invoke_result_t<Read, Value*> Take(double power, const Read& read) {
    for (auto factor = powers.begin(); factor != powers.end(); ++factor) {
      if (factor->second != power) continue;
      if (auto found = read(factor->first)) {
        powers.erase(factor);
        return found;
      }
    }
    return {};
  }

  // Whether each factor has one element.
  bool IsScalar() const;
  // This over `other`, if that is a finite constant.
  std::optional<double> RatioTo(const Monomial& other) const;
  // In the element type of `like`. The powers must be whole.
  Value* Build(const Value* like, Builder& b) const;
};

}  // namespace graphopt
