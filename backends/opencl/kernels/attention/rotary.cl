// Rotates the two halves of each head, which is a row, against each other. The tables give a head's row of angles.
#include "lanes.cl"

kernel void rotary(global const float* x, global const float* cosines, global const float* sines, global float* y,
                   int heads, int pairs, global const int* sizes, global const int* strides) {
  const Run run = own_run(pairs);
  if (run.row >= heads) return;
  const int angles = offset_of(run.row, 3, sizes, strides) + run.column;
  const Floats cosine = load_float(cosines + angles, run.count);
  const Floats sine = load_float(sines + angles, run.count);
  const int at = run.row * 2 * pairs + run.column;
  const Floats a = load_float(x + at, run.count);
  const Floats b = load_float(x + at + pairs, run.count);
  store_float(a * cosine - b * sine, y + at, run.count);
  store_float(a * sine + b * cosine, y + at + pairs, run.count);
}
