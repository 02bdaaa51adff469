// Vectors of WIDTH floats, which is 4, 8 or 16, and how they meet memory that is strided or ends early.

#define PASTE_EXPANDED(a, b) a##b
#define PASTE(a, b) PASTE_EXPANDED(a, b)
#define LOAD_WHOLE(from) PASTE(vload, WIDTH)(0, from)
#define STORE_WHOLE(value, to) PASTE(vstore, WIDTH)(value, 0, to)

typedef PASTE(float, WIDTH) Lanes;

// Lanes from `count` on are not read, and hold no particular value.
Lanes load_lanes(global const float* from, int stride, int count) {
  if (stride == 1 && count >= WIDTH) return LOAD_WHOLE(from);
  if (stride == 0) return *from;
  float lanes[WIDTH] = {0};
  for (int i = 0; i < min(count, WIDTH); ++i) lanes[i] = from[i * stride];
  return LOAD_WHOLE(lanes);
}

void store_lanes(Lanes value, global float* to, int stride, int count) {
  if (stride == 1 && count >= WIDTH) {
    STORE_WHOLE(value, to);
    return;
  }
  float lanes[WIDTH];
  STORE_WHOLE(value, lanes);
  for (int i = 0; i < min(count, WIDTH); ++i) to[i * stride] = lanes[i];
}
