// The activation functions that a convolution or a matrix product applies to its results before they leave the cache.
// It is apart from fused_ops.h so that the innermost loops of a kernel need not include the graph.
#pragma once

#include <cstdint>

namespace graphopt {

struct Activation {
  enum class Kind : uint8_t {
    kNone,
    kClip,  // To [alpha, beta]. Relu is one.
    kLeakyRelu,
    kSigmoid,
    kTanh,
    kSwish,
    kHardSigmoid,
    kHardSwish,
    kGeluErf,
    kGeluTanh,
  };

  Kind kind = Kind::kNone;
  float alpha = 0;
  float beta = 0;
};

}  // namespace graphopt
