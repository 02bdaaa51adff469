// Between the bits of each element type and the vectors that formulas compute in. Floats of any width are Floats, a
// bool is the Ints of a comparison, uint64 is Ulongs, and every other integer is Longs.
#include "lanes.cl"

typedef WIDE(long) Longs;
typedef WIDE(ulong) Ulongs;

#define DECODE_float(x) (x)
#define ENCODE_float(x) (x)
// By arithmetic, since Oclgrind miscomputes the vectors of single bits that a compiler makes of comparisons. It
// also reads a scalar operand of `min` as if it were a vector.
#define DECODE_bool(x) (-CONVERT(int, min(x, (WIDE(uchar))1)))
#define ENCODE_bool(x) CONVERT(uchar, abs(x))

// Encoding takes the low bits of either kind of integer.
#define DECODE_int8(x) CONVERT(long, REINTERPRET(char, x))
#define DECODE_int16(x) CONVERT(long, REINTERPRET(short, x))
#define DECODE_int32(x) CONVERT(long, REINTERPRET(int, x))
#define DECODE_int64(x) REINTERPRET(long, x)
#define DECODE_uint8(x) CONVERT(long, x)
#define DECODE_uint16(x) CONVERT(long, x)
#define DECODE_uint32(x) CONVERT(long, x)
#define DECODE_uint64(x) (x)
#define ENCODE_uint8(x) CONVERT(uchar, x)
#define ENCODE_uint16(x) CONVERT(ushort, x)
#define ENCODE_uint32(x) CONVERT(uint, x)
#define ENCODE_uint64(x) REINTERPRET(ulong, x)
#define ENCODE_int8 ENCODE_uint8
#define ENCODE_int16 ENCODE_uint16
#define ENCODE_int32 ENCODE_uint32
#define ENCODE_int64 ENCODE_uint64

#define DECODE_float16 from_float16
#define ENCODE_float16 to_float16
#define DECODE_bfloat16(x) REINTERPRET(float, CONVERT(uint, x) << 16)
#define ENCODE_bfloat16 to_bfloat16

static Floats from_float16(WIDE(ushort) bits) { return WIDE(vload_half)(0, (private const half*)&bits); }

static WIDE(ushort) to_float16(Floats x) {
  WIDE(ushort) bits;
  WIDE(vstore_half)(x, 0, (private half*)&bits);
  return bits;
}

// Rounds to nearest even. A NaN gets its quiet bit, so that it stays one.
static WIDE(ushort) to_bfloat16(Floats x) {
  const Uints bits = REINTERPRET(uint, x);
  return CONVERT(ushort, isnan(x) ? (bits >> 16) | 0x40 : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}
