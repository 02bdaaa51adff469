// The algebra of transposes and reshapes. A view cuts the axes of a source tensor into factors, and says which factors
// make up each axis now. Any chain that it can follow is at most a reshape, a transpose and a reshape.
#pragma once

#include <vector>

#include "graphopt/ir/builder.h"

namespace graphopt {

class AxisView {
 public:
  struct Factor {
    Dim size;
    // Among all factors, from the outermost in the source.
    int64_t place;
  };
  using Factors = std::vector<Factor>;

  // A view that leaves a tensor of `dims` as it is.
  explicit AxisView(const Dims& dims);

  void Transpose(const Sizes& permutation);
  // Returns false, and leaves the view unusable, if an axis would end in the middle of a row that is out of order.
  bool Reshape(const Dims& dims);

  // The view of `source` in the fewest nodes. Null if that needs a shape which only exists at run time. For `non_zero`,
  // see ConstantTarget.
  Value* Build(Builder& b, Value* source, const Dims& non_zero) const;

 private:
  // All factors in their present order, with those that are neighbours in the source too merged.
  Factors Runs() const;

  Dims dims_;
  // An axis of size 1 has none.
  std::vector<Factors> axes_;
};

}  // namespace graphopt
