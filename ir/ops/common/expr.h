// Formulas in C++'s own notation, such as dy * (1 - y * y), for gradients and their decompositions. Sizes are read from
// Shape nodes, so a formula is the same whether or not a dim is symbolic.
#pragma once

#include "graphopt/ir/builder.h"
#include "graphopt/ir/ops/elementwise.h"

namespace graphopt {

// A value together with the builder that takes the nodes made from it.
class Expr {
 public:
  // An absent one.
  Expr() = default;
  Expr(Builder& builder, Value* value) : builder_(&builder), value_(value) {}

  explicit operator bool() const { return value_ != nullptr; }
  Value* value() const { return value_; }
  Builder& builder() const { return *builder_; }
  DType dtype() const { return value_->type().dtype; }
  // These need a known rank.
  int rank() const { return value_->type().rank(); }
  const Dims& dims() const { return value_->type().dims(); }

  // A number becomes a scalar of this one's type, and a list a vector of int64.
  static Expr Operand(Expr expr) { return expr; }
  Expr Operand(double number) const { return {*builder_, builder_->ScalarLike(value_, number)}; }
  Expr Operand(const Sizes& ints) const { return {*builder_, builder_->Ints(ints)}; }

  // `op` with this as its first operand.
  template <typename... Others>
  Expr Apply(Operator op, const Others&... others) const {
    return {*builder_, builder_->Add(std::move(op), Values{value_, Operand(others).value()...})};
  }

  Expr CastTo(DType dtype) const;
  // In float32 at least, since narrower floats overflow in a variance.
  Expr Widened() const;

  Expr Shape() const;
  // The sizes of these axes, as a vector.
  Expr Shape(const Sizes& axes) const;
  // 0, 1, ... for each place along `axis`.
  Expr Places(int64_t axis) const;
  // How many elements these axes hold together, as a scalar of this one's type.
  Expr Count(const Sizes& axes) const;
  // A tensor of this one's type and the given shape.
  Expr Filled(Expr shape, double number) const;

  Expr Flattened() const;
  Expr ReshapedLike(Expr other) const;
  // These do nothing for no axes.
  Expr Unsqueezed(const Sizes& axes) const;
  Expr Sum(const Sizes& axes, bool keepdims = true) const;
  Expr Mean(const Sizes& axes, bool keepdims = true) const;
  // This vector, shaped to broadcast along `axis` of a tensor of rank `rank`.
  Expr Along(int64_t axis, int64_t rank) const;

 private:
  Builder* builder_ = nullptr;
  Value* value_ = nullptr;
};

#define GRAPHOPT_EXPR_OPERATOR(symbol, Op)                                        \
  inline Expr operator symbol(Expr a, Expr b) { return a.Apply(ops::Op{}, b); }   \
  inline Expr operator symbol(Expr a, double b) { return a symbol a.Operand(b); } \
  inline Expr operator symbol(double a, Expr b) { return b.Operand(a) symbol b; }
GRAPHOPT_EXPR_OPERATOR(+, Add)
GRAPHOPT_EXPR_OPERATOR(-, Sub)
GRAPHOPT_EXPR_OPERATOR(*, Mul)
GRAPHOPT_EXPR_OPERATOR(/, Div)
GRAPHOPT_EXPR_OPERATOR(<, Less)
GRAPHOPT_EXPR_OPERATOR(>, Greater)
GRAPHOPT_EXPR_OPERATOR(&, And)
#undef GRAPHOPT_EXPR_OPERATOR

inline Expr operator-(Expr x) { return x.Apply(ops::Neg{}); }

inline Expr Select(Expr condition, Expr yes, Expr no) { return condition.Apply(ops::Where{}, yes, no); }
inline Expr Select(Expr condition, Expr yes, double no) { return Select(condition, yes, yes.Operand(no)); }
inline Expr Select(Expr condition, double yes, Expr no) { return Select(condition, no.Operand(yes), no); }

Expr Concatenate(const std::vector<Expr>& parts, int64_t axis = 0);

// The axes from `first` to the last of a tensor of rank `rank`.
Sizes AxesFrom(int64_t first, int64_t rank);
// All axes of a tensor of `rank` but `axis`.
Sizes AxesBut(int64_t axis, int64_t rank);

}  // namespace graphopt
