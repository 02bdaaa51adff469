// The operations of a scalar program. Each works on floats, and on truth values, which have all of a float's 32 bits
// set or none. A backend implements these, and so has every op that has a formula.
#pragma once

#include <cstdint>

namespace graphopt::scalar {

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
  kExp2,  // 2^a for -126 <= a <= 128, and any value otherwise.
  kTanh,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kCall,  // A LibraryFunction of a, or of a and b.
};

// A function that C and OpenCL C both have under this name, for what is too rare to be an opcode.
struct LibraryFunction {
  const char* name;
  float (*call)(float, float);
  bool is_binary = false;
};

}  // namespace graphopt::scalar
