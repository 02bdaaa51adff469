// Vectors of floats that lie `stride` apart in memory. Only the first `count` are touched, which may be any number.
#include "lanes.cl"

#define LOAD_WHOLE(from) WIDE(vload)(0, from)
#define STORE_WHOLE(value, to) WIDE(vstore)(value, 0, to)

// `count` is at least 1, and the other lanes hold no particular value.
static Floats load_strided(global const float* from, int stride, int count) {
  if (stride == 1 && count >= LANES) return LOAD_WHOLE(from);
  if (stride == 0) return *from;
  float lanes[LANES] = {0};
  for (int i = 0; i < min(count, LANES); ++i) lanes[i] = from[i * stride];
  return LOAD_WHOLE(lanes);
}

static void store_strided(Floats value, global float* to, int stride, int count) {
  if (stride == 1 && count >= LANES) {
    STORE_WHOLE(value, to);
    return;
  }
  float lanes[LANES];
  STORE_WHOLE(value, lanes);
  for (int i = 0; i < min(count, LANES); ++i) to[i * stride] = lanes[i];
}
