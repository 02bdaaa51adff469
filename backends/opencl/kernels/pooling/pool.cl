// Pooling of the given KIND. For a MAXIMUM, FINDS_PIXELS makes `found` the pixel of each, or -1 where the window holds
// none, and then `result` may be null.
#include "window.cl"

kernel void pool(global const float* images, global float* result, global int* found, int places, int channels,
                 global const Axis* axes, float power) {
  const Run run = own_run(channels);
  if (run.row >= places) return;
  const int4 place = place_of(run.row, axes[0].places, axes[1].places, axes[2].places);
  const int2 taps_x = taps_within(axes, place.x, 0, axes[0].size);
  const int2 taps_y = taps_within(axes + 1, place.y, 0, axes[1].size);
  const int2 taps_z = taps_within(axes + 2, place.z, 0, axes[2].size);
  const bool is_empty = taps_x.lo == taps_x.hi || taps_y.lo == taps_y.hi || taps_z.lo == taps_z.hi;
  Floats total = KIND != MAXIMUM ? 0 : (is_empty ? -FLT_MAX : NAN);
  Ints best = -1;
  for (int x = taps_x.lo; x < taps_x.hi; ++x) {
    const int plane = place.w * axes[0].size + coordinate_of(axes, place.x, x);
    for (int y = taps_y.lo; y < taps_y.hi; ++y) {
      const int row = plane * axes[1].size + coordinate_of(axes + 1, place.y, y);
      for (int z = taps_z.lo; z < taps_z.hi; ++z) {
        const int pixel = row * axes[2].size + coordinate_of(axes + 2, place.z, z);
        const Floats value = load_float(images + pixel * channels + run.column, run.count);
#if KIND == MAXIMUM
        // A number wins over NaN, and the first over an equal one.
        const Ints wins = (value > total) | (total != total);
        total = wins ? value : total;
        best = wins ? pixel : best;
#elif KIND == AVERAGE
        total += value;
#else
        total += pow(fabs(value), (Floats)power);
#endif
      }
    }
  }
#if KIND == AVERAGE
  total /= counted_taps(axes, place);
#elif KIND == NORM
  total = pow(total, (Floats)(1 / power));
#endif
  if (FINDS_PIXELS) store_int(best, found + run.position, run.count);
  if (result) store_float(total, result + run.position, run.count);
}
