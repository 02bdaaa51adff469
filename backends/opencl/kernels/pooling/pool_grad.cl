// The gradient of a pooling of the given KIND. Each pixel gathers from the windows that cover it, so nothing is written
// twice. For a MAXIMUM, `found` is what pool.cl gave.
#include "window.cl"

// The places from whose first tap to whose last `coordinate` lies, both ends included.
static int2 places_around(global const Axis* axis, int coordinate) {
  const int last_start = coordinate + axis->before;
  // A negative pad leaves the first pixels out.
  if (last_start < 0) return (int2)(0, -1);
  const int first_start = max(last_start - (axis->taps - 1) * axis->dilation, 0);
  return (int2)((first_start + axis->stride - 1) / axis->stride, min(last_start / axis->stride, axis->places - 1));
}

static bool is_between_taps(global const Axis* axis, int place, int coordinate) {
  return axis->dilation > 1 && (coordinate - coordinate_of(axis, place, 0)) % axis->dilation != 0;
}

kernel void pool_grad(global const float* gradient, global const int* found, global float* result, int pixels,
                      int channels, global const Axis* axes) {
  const Run run = own_run(channels);
  if (run.row >= pixels) return;
  const int4 pixel = place_of(run.row, axes[0].size, axes[1].size, axes[2].size);
  const int2 places_x = places_around(axes, pixel.x);
  const int2 places_y = places_around(axes + 1, pixel.y);
  const int2 places_z = places_around(axes + 2, pixel.z);
  Floats total = 0;
  for (int x = places_x.lo; x <= places_x.hi; ++x) {
    if (is_between_taps(axes, x, pixel.x)) continue;
    for (int y = places_y.lo; y <= places_y.hi; ++y) {
      if (is_between_taps(axes + 1, y, pixel.y)) continue;
      for (int z = places_z.lo; z <= places_z.hi; ++z) {
        if (is_between_taps(axes + 2, z, pixel.z)) continue;
        const int place = ((pixel.w * axes[0].places + x) * axes[1].places + y) * axes[2].places + z;
        const int at = place * channels + run.column;
        const Floats value = load_float(gradient + at, run.count);
#if KIND == MAXIMUM
        total += load_int(found + at, run.count) == run.row ? value : 0;
#else
        total += value / counted_taps(axes, (int4)(x, y, z, 0));
#endif
      }
    }
  }
  store_float(total, result + run.position, run.count);
}
