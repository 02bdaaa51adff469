// The operations of an elementwise program. Each works on floats, and on truth values, which have all of a float's 32
// bits set or none.
#pragma once

#include <cstdint>

namespace graphopt::onednn {

// The arguments are a, b and c.
enum class Opcode : uint8_t {
  kInput,
  kConstant,
  kCopy,

  kAdd,
  kSub,
  kMul,
  kDiv,
  kMulAdd,  // a * b + c
  kMin,     // a < b ? a : b, so a NaN in b wins and one in a loses.
  kMax,     // a > b ? a : b
  kSqrt,
  kFloor,
  kCeil,
  kRound,  // Ties go to the even neighbour.
  kRoundToFloat16,
  kRoundToBfloat16,

  // False for NaN.
  kLess,
  kLessOrEqual,
  kEqual,
  kSelect,  // a ? b : c

  // On the bits.
  kAnd,
  kAndNot,  // ~a & b
  kOr,
  kXor,
  kShiftIntoExponent,  // a << 23

  kExp,
  kSigmoid,
  kTanh,
  kErf,
  kGeluErf,
  kGeluTanh,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kCall,  // A ScalarFunction of a and b, for each element in turn.
};

using ScalarFunction = float (*)(float, float);

}  // namespace graphopt::onednn
