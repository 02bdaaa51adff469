// A product on a CPU. One work-item keeps up to 8 ROWS of two vectors in registers, and takes them through `span`
// columns of the right factor, which is packed in panels of that width.
#include "product.cl"

#define PANEL (2 * LANES)

// Where the taps along the last axis are neighbours and none is padding, they and their channels are one long run.
static int4 joined_steps(constant Geometry* g, int8 corners) {
  const int8 outside = (corners < 0) | (corners + (g->steps.z - 1) * g->dilations.z >= g->sizes.z);
  if (g->dilations.z * g->left_strides.z != g->steps.w * g->left_channel_stride || any(outside)) return g->steps;
  return (int4)(g->steps.xy, 1, g->steps.z * g->steps.w);
}

// `zeros` is as long as a run.
kernel void product_panels(PRODUCT_PARAMETERS, global const float* zeros, int span) {
  const int first_row = get_global_id(0) * ROWS;
  const int first_column = get_global_id(1) * span;
  const int job = get_global_id(2);
  const Batch batch = batches[job / g->parts];
  const int begin = job % g->parts * g->part_depth;
  const int end = min(begin + g->part_depth, g->depth);
  const long left_stride = g->left_channel_stride;
  const long right_stride = g->right_depth_stride;

  // The rows' corners, with a vector for each component.
  int4 places[8];
  int corners[4][8];
  for (int r = 0; r < 8; ++r) {
    places[r] = place_of(g, min(first_row + min(r, ROWS - 1), g->rows - 1));
    const int4 corner = corner_of(g, places[r]);
    corners[0][r] = corner.x, corners[1][r] = corner.y, corners[2][r] = corner.z, corners[3][r] = corner.w;
  }
  const int8 xs = vload8(0, corners[0]), ys = vload8(0, corners[1]), zs = vload8(0, corners[2]);
  const int8 offsets = vload8(0, corners[3]) + batch.left;
  const int4 steps = joined_steps(g, zs);
  const int4 first_step = advanced(0, steps, begin);

  for (int column = first_column; column < min(first_column + span, g->columns); column += PANEL) {
    global const float* panel = right + batch.right + (long)column * g->depth + begin * right_stride;
    Floats sums[ROWS][2];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) sums[r][0] = sums[r][1] = 0;

    int4 step = first_step;
    for (int k = begin; k < end;) {
      const int4 reach = reach_of(g, step);
      int starts[8];
      vstore8(IS_INSIDE(g, xs + reach.x, ys + reach.y, zs + reach.z) ? offsets + reach.w : -1, 0, starts);
      global const float* rows[ROWS];
#pragma unroll
      for (int r = 0; r < ROWS; ++r) rows[r] = starts[r] < 0 ? zeros : left + starts[r];
      const int channels = min(steps.w - step.w, end - k);
      for (long c = 0, at = 0; c < channels; ++c, at += left_stride, panel += right_stride) {
        const Floats low = LOAD_WHOLE(panel);
        const Floats high = LOAD_WHOLE(panel + LANES);
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
          sums[r][0] += rows[r][at] * low;
          sums[r][1] += rows[r][at] * high;
        }
      }
      k += channels;
      step = advanced(step, steps, channels);
    }

    // Indexed by a variable, the sums would leave their registers for the whole of the loop above.
    Floats tile[ROWS][2];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) tile[r][0] = sums[r][0], tile[r][1] = sums[r][1];
#pragma nounroll
    for (int r = 0; r < min(ROWS, g->rows - first_row); ++r) {
#pragma nounroll
      for (int v = 0; v < 2 && column + v * LANES < g->columns; ++v) {
        deliver(g, TARGETS, batch, job, first_row + r, places[r], column + v * LANES, tile[r][v]);
      }
    }
  }
}
