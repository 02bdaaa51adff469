// What is known about a value before the model runs.
#pragma once

#include <optional>
#include <string>

#include "graphopt/ir/dim.h"
#include "graphopt/ir/dtype.h"

namespace graphopt {

enum class Container : uint8_t { kTensor, kSequence, kOptionalTensor, kOptionalSequence };

struct Type {
  // Tensors of integers or bools with at most this many elements carry their contents.
  static constexpr int kMaxContents = 64;

  // Of the tensor, or of each tensor in the container. Undefined when nothing is known, as after an opaque op.
  DType dtype = DType::kUndefined;
  // Absent when even the rank is unknown.
  std::optional<Dims> shape;
  Container container = Container::kTensor;
  // The elements in row-major order, of which some may be Unknown. This is how a size travels from Shape to Reshape.
  std::optional<Dims> contents;

  bool is_tensor() const { return dtype != DType::kUndefined && container == Container::kTensor; }
  bool is_ranked() const { return is_tensor() && shape.has_value(); }
  bool is_static() const;

  // These need a shape. A negative axis counts from the end.
  int rank() const;
  const Dims& dims() const;
  const Dim& dim(int64_t axis) const;
  Sizes sizes() const;  // Needs a static one.

  // Such as "float[batch,3]" or "seq(int64[])", without the contents.
  std::string ToString() const;
  bool IsSpelledLike(const Type& other) const;
};

// Whether no value could have both types.
bool Contradict(const Type& a, const Type& b);

// What is known about a value that has either type.
Type Join(const Type& a, const Type& b);

}  // namespace graphopt
