// The operations for which a denormal float is far from 0. A device that flushes them gets forms that look at the bits.
// It needs BITS and OF_BITS.

#ifdef FLUSHES_DENORMALS
// Integers in the order of the floats.
static Ints order_of(Floats x) { return BITS(x) < 0 ? -(BITS(x) & INT_MAX) : BITS(x); }
static Ints is_denormal(Floats x) { return ((BITS(x) & 0x7f800000) == 0) & (order_of(x) != 0); }
// Multiplies the denormal lanes by 2^24.
static Floats lifted(Floats x) { return is_denormal(x) ? CONVERT(float, order_of(x)) * 0x1p-125f : x; }
// Moves them away from 0 by just enough to round as they would.
static Floats nudged(Floats x) { return is_denormal(x) ? OF_BITS(BITS(x) | 0x00800000) : x; }
static Floats if_denormal(Floats x, float then, float otherwise) {
  return is_denormal(x) ? (Floats)(then) : (Floats)(otherwise);
}

#define COMPARE(a, relation, b) (isordered(a, b) & (order_of(a) relation order_of(b)))
#define DIVIDE(a, b) (lifted(a) / lifted(b) * (if_denormal(a, 0x1p-24f, 1) * if_denormal(b, 0x1p24f, 1)))
#define SQRT(x) (sqrt(lifted(x)) * if_denormal(x, 0x1p-12f, 1))
#define LOG(x) (log(lifted(x)) - if_denormal(x, 24 * M_LN2_F, 0))
#define FLOOR(x) floor(nudged(x))
#define CEIL(x) ceil(nudged(x))
#else
#define COMPARE(a, relation, b) ((a) relation (b))
#define DIVIDE(a, b) ((a) / (b))
#define SQRT(x) sqrt(x)
#define LOG(x) log(x)
#define FLOOR(x) floor(x)
#define CEIL(x) ceil(x)
#endif
