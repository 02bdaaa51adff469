// Filters three axes that lie together in memory. What lies inside them is a pixel of `width` floats.
#include "lanes.cl"

// The table has one of these for each axis, outermost first.
typedef struct {
  int from;
  int to;
  int taps;
  // Where the axis starts in `indices` and `weights`, which are [place][tap].
  int first;
} Filter;

// An index of -1 in its first tap marks a place outside the operand.
kernel void resize(global const float* operand, global float* result, int pixels, int width,
                   global const Filter* filters, global const int* indices, global const float* weights,
                   float outside) {
  const Run run = own_run(width);
  if (run.row >= pixels) return;
  int first[3];
  int outer = run.row;
  for (int axis = 2; axis >= 0; --axis) {
    first[axis] = filters[axis].first + outer % filters[axis].to * filters[axis].taps;
    outer /= filters[axis].to;
  }
  // Adding to -0 changes no number.
  Floats total = -0.0f;
  if (min(indices[first[0]], min(indices[first[1]], indices[first[2]])) < 0) {
    total = outside;
  } else {
    for (int x = first[0]; x < first[0] + filters[0].taps; ++x) {
      const int plane = outer * filters[0].from + indices[x];
      for (int y = first[1]; y < first[1] + filters[1].taps; ++y) {
        const int row = plane * filters[1].from + indices[y];
        const float weight = weights[x] * weights[y];
        for (int z = first[2]; z < first[2] + filters[2].taps; ++z) {
          const int pixel = row * filters[2].from + indices[z];
          total += weight * weights[z] * load_float(operand + pixel * width + run.column, run.count);
        }
      }
    }
  }
  store_float(total, result + run.position, run.count);
}
