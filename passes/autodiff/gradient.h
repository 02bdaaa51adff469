// The table of gradients. An op that is not in it is differentiated through its decomposition.
#pragma once

#include <limits>
#include <vector>

#include "ir/ops/common/expr.h"

namespace graphopt::autodiff {

// A node whose results have their gradients. All of its operands and results have known ranks.
struct Site {
  const Node& node;
  // The first operand, the first result, and the gradient of that.
  Expr x, y, dy;
  // One for each result; absent for one that the loss does not depend on.
  std::vector<Expr> gradients;
  // One for each operand and capture. The gradient of one that is not wanted is dropped, so it may be left out.
  std::vector<bool> wants;

  // Captures count on from the operands.
  Expr operand(int index) const {
    return {x.builder(), index < std::ssize(wants) ? node.operands_and_captures()[index] : nullptr};
  }
  template <OpStruct T>
  const T& attrs() const {
    return *node.As<T>();
  }
  // For an op whose struct is private.
  int64_t IntAttribute(std::string_view name) const;
};

// The gradient of each operand, in the shape that it was broadcast to, or the reason why there is none. An absent one
// is zero.
struct Partials {
  Partials(Expr first) : operands{first} {}
  Partials(std::initializer_list<Expr> all) : operands(all) {}
  Partials(std::vector<Expr> all) : operands(std::move(all)) {}
  Partials(absl::Status failure) : status(std::move(failure)) {}

  std::vector<Expr> operands;
  absl::Status status;
};

struct Gradient {
  OpId op;
  // Null for an op that hands on no gradient, such as Floor.
  Partials (*formula)(const Site&) = nullptr;
  // How many leading operands the results have a derivative by.
  int operands = std::numeric_limits<int>::max();
  // The formula reads this many results, so a node that has fewer is given the others.
  int results = 1;
  // Whether the formula also reads the gradients of results other than the first.
  bool takes_all_gradients = false;
};

using Gradients = std::vector<Gradient>;

template <OpStruct T>
inline constexpr OpId kOf = kOpId<T>;
// The same for an op whose struct is private.
OpId Named(std::string_view name);

Gradients ElementwiseGradients();
Gradients LayerGradients();
Gradients LoopGradients();
Gradients MovementGradients();
Gradients ReductionGradients();

// Null if the table has none.
const Gradient* FindGradient(const OpId& op);

// Appends the nodes that take `seeds`, the gradients of `outputs`, back to each of `values`.
absl::StatusOr<Values> PullBack(Graph& graph, const Values& outputs, const Values& seeds, const Values& values);

// Whether a derivative passes from `result` to operand or capture `index` of its producer.
bool HandsOnGradient(const Value& result, int index);

// Zeros like `x`, but for `values` at `indices` along `axis`. Both have size 1 there, or are scalars.
Expr PlaceAlong(Expr values, Expr indices, int64_t axis, Expr x);

}  // namespace graphopt::autodiff
