// A product on a CPU. One work-item keeps ROWS rows of two vectors in registers, and takes them through `span` columns
// of the right factor, which is packed in panels of that width.
#include "product.cl"

#define PANEL (2 * WIDTH)

// `zeros` has one for each channel.
kernel void product_panels(PRODUCT_PARAMETERS, global const float* zeros, int span) {
  const int first_row = get_global_id(0) * ROWS;
  const int first_column = get_global_id(1) * span;
  const int job = get_global_id(2);
  const Batch batch = batches[job / g->parts];
  const int begin = job % g->parts * g->part_depth;
  const int end = min(begin + g->part_depth, g->depth);
  const int4 first_step = advanced(0, g->steps, begin);
  const long left_stride = g->left_channel_stride;
  const long right_stride = g->right_depth_stride;

  int4 places[ROWS];
  int4 corners[ROWS];
  for (int r = 0; r < ROWS; ++r) {
    places[r] = place_of(g, min(first_row + r, g->rows - 1));
    corners[r] = corner_of(g, places[r]);
  }

  for (int column = first_column; column < min(first_column + span, g->columns); column += PANEL) {
    global const float* panel = right + batch.right + (long)column * g->depth + begin * right_stride;
    Lanes sums[ROWS][2];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) sums[r][0] = sums[r][1] = 0;

    int4 step = first_step;
    for (int k = begin; k < end;) {
      const int4 reach = reach_of(g, step);
      global const float* rows[ROWS];
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        const int4 at = corners[r] + reach;
        rows[r] = is_inside(g, at) ? left + batch.left + at.w : zeros;
      }
      const int channels = min(g->steps.w - step.w, end - k);
      for (long c = 0, at = 0; c < channels; ++c, at += left_stride, panel += right_stride) {
        const Lanes low = LOAD_WHOLE(panel);
        const Lanes high = LOAD_WHOLE(panel + WIDTH);
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
          sums[r][0] += rows[r][at] * low;
          sums[r][1] += rows[r][at] * high;
        }
      }
      k += channels;
      step = advanced(step, g->steps, channels);
    }

    // Indexed by a variable, the sums would leave their registers for the whole of the loop above.
    Lanes tile[ROWS][2];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) tile[r][0] = sums[r][0], tile[r][1] = sums[r][1];
#pragma nounroll
    for (int r = 0; r < min(ROWS, g->rows - first_row); ++r) {
#pragma nounroll
      for (int v = 0; v < 2 && column + v * WIDTH < g->columns; ++v) {
        deliver(g, TARGETS, batch, job, first_row + r, places[r], column + v * WIDTH, tile[r][v]);
      }
    }
  }
}
