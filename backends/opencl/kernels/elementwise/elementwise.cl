// One pass over the operands and results of an elementwise node or a cluster. The host defines OPERANDS, which is their
// number, and the kernel's own PARAMETERS and STATEMENTS; see translation.cc.
#include "elements.cl"
#include "scalar.cl"

// Arithmetic on integers is unsigned, so that it wraps around.
#define UNSIGNED(x) REINTERPRET(ulong, x)
#define IS_MINUS_ONE(y) (((y) < 0) & (UNSIGNED(y) + 1 == 0))
// A divisor that cannot trap. Zero is reported instead, and -1 only negates.
#define DIVISOR(y) ((((y) == 0) | IS_MINUS_ONE(y)) ? 1 : (y))
#define CHECK_DIVISOR(y) \
  if (any((y) == 0)) atomic_max(fault, fault_code)

// What does not fit becomes the lowest long.
static Longs truncated(Floats x) { return CONVERT(long, fabs(x) < 0x1p63f ? x : -0x1p63f); }

static Ulongs truncated_to_unsigned(Floats x) {
  return UNSIGNED(truncated((x >= 0x1p63f) && (x < 0x1p64f) ? x - 0x1p64f : x));
}

static Ulongs integer_power(Ulongs base, Longs exponent) {
  // Only the powers of 1 and -1 are whole at a negative exponent, and they depend on its last bit alone.
  Ulongs power = abs(exponent >= 0 || base == 1 || base + 1 == 0);
  for (exponent = exponent < 0 ? exponent & 1 : exponent; any(exponent != 0); exponent >>= 1, base *= base) {
    power = (exponent & 1) != 0 ? power * base : power;
  }
  return power;
}

#define READ(type, operand, index) LOAD(type, operand + offsets[index], follows[index] ? run.count : 1)
#define WRITE(type, result, x) STORE(type, x, result + run.position, run.count)

// The result has `rank` axes, innermost first, of which the first is as long as a row. `strides` is [axis][operand].
// If nothing is broadcast, there is one row and no table, and the rank is 0.
kernel void elementwise(int rows, int length, int rank, global const int* sizes, global const int* strides,
                        PARAMETERS) {
  const Run run = own_run(length);
  if (run.row >= rows) return;
  int offsets[OPERANDS];
  bool follows[OPERANDS];
  for (int i = 0; i < OPERANDS; ++i) {
    follows[i] = rank == 0 || strides[i] != 0;
    offsets[i] = follows[i] ? run.column : 0;
  }
  for (int axis = 1, rest = run.row; axis < rank; ++axis) {
    int coordinate = rest;
    if (axis + 1 < rank) {
      rest /= sizes[axis];
      coordinate -= rest * sizes[axis];
    }
    for (int i = 0; i < OPERANDS; ++i) offsets[i] += coordinate * strides[axis * OPERANDS + i];
  }
  STATEMENTS
}
