// The tensors of several samples, joined along one axis, and how to arrange them otherwise.
#pragma once

#include <optional>

#include "ir/ops/common/expr.h"

namespace graphopt::batch {

// What a value of the model for a fixed batch has become.
struct Joined {
  const Value* old = nullptr;
  Expr value;
  // Along it, one sample follows the other. Nothing if all samples share the value. Scalars are joined into a vector.
  std::optional<int64_t> axis;

  const Dims& old_dims() const { return old->type().dims(); }
};

class Joiner {
 public:
  // `count` is the number of samples, as a vector of one. The old model had `old_count`.
  Joiner(Expr count, int64_t old_count) : count_(count), old_count_(old_count) {}

  int64_t old_count() const { return old_count_; }

  // The shape that the value had, with what was dynamic as it is now.
  Expr OldShape(const Joined& x) const;
  // `x` joined along `axis`, or nothing if that cannot be told from the old model. A shared value is repeated.
  std::optional<Expr> Along(const Joined& x, int64_t axis) const;
  // What a node with the trait kReshapes makes of `x`. `target` is the second operand of a Reshape.
  std::optional<Joined> Reshaped(const Node& node, const Joined& x, Expr target) const;

 private:
  // The shape that holds the samples along `axis`, for one that held the old batch there. Entries of 0 and -1 stay.
  Expr WithNewCount(Expr shape, int64_t rank, int64_t axis) const;
  Expr Moved(const Joined& x, int64_t axis) const;
  std::optional<Expr> Repeated(const Joined& x, int64_t axis) const;

  Expr count_;
  int64_t old_count_;
};

// `shape`, which has `length` entries, with `entry` at `position`.
Expr WithEntry(Expr shape, int64_t length, int64_t position, Expr entry);

}  // namespace graphopt::batch
