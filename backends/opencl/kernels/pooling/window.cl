// A window that slides over three spatial axes of images with channels last.
#include "lanes.cl"

#define MAXIMUM 0
#define AVERAGE 1
#define NORM 2

// The table has one of these for each axis, outermost first.
typedef struct {
  int size;
  int places;
  int taps;
  int stride;
  int dilation;
  // The padding before the image.
  int before;
  // An average counts the taps from the first of these coordinates up to the second.
  int counted_from;
  int counted_to;
} Axis;

static int coordinate_of(global const Axis* axis, int place, int tap) {
  return place * axis->stride - axis->before + tap * axis->dilation;
}

// The taps at `place` whose coordinates lie in [from, to), as such a range.
static int2 taps_within(global const Axis* axis, int place, int from, int to) {
  const int start = coordinate_of(axis, place, 0);
  int2 taps = (int2)(max(from - start, 0), max(to - start, 0));
  if (axis->dilation > 1) taps = (taps + (axis->dilation - 1)) / axis->dilation;
  return min(taps, (int2)(axis->taps));
}

static float counted_taps(global const Axis* axes, int4 place) {
  const int2 x = taps_within(axes, place.x, axes[0].counted_from, axes[0].counted_to);
  const int2 y = taps_within(axes + 1, place.y, axes[1].counted_from, axes[1].counted_to);
  const int2 z = taps_within(axes + 2, place.z, axes[2].counted_from, axes[2].counted_to);
  return max((x.hi - x.lo) * (y.hi - y.lo) * (z.hi - z.lo), 1);
}

// The three coordinates of a pixel, then the number of its image.
static int4 place_of(int pixel, int size_x, int size_y, int size_z) {
  const int row = pixel / size_z;
  const int plane = row / size_y;
  const int image = plane / size_x;
  return (int4)(plane - image * size_x, row - plane * size_y, pixel - row * size_z, image);
}
