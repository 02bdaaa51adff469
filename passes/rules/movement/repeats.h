// Tensors in which each entry of an axis is repeated in its place, as torch.repeat_interleave makes them.
#pragma once

#include <optional>

#include "graphopt/ir/builder.h"

namespace graphopt {

struct Repeats {
  // What is repeated. It may still have an axis of size 1 after `axis`.
  Value* source;
  int64_t axis;
  int64_t count;
  // Of the whole.
  int rank;

  // The source, of that rank.
  Value* Entries(Builder& b) const;
  // Those with which a Gather repeats them. The axis must be static.
  Sizes Indices() const;
};

// For a Gather, or a Reshape that merges an axis with the one after it, along which its operand was repeated.
std::optional<Repeats> FindRepeats(const Value& value);

}  // namespace graphopt
