// A product on a GPU. Windows are gathered straight into the left tile, so no image is ever unfolded in memory.
#include "product.cl"
#include "tiles.cl"

TILE_KERNEL void product_tiles(PRODUCT_PARAMETERS) {
  TILE left_tile[SIDE * LEFT_PITCH];
  TILE right_tile[SIDE * RIGHT_PITCH];
  const int first_row = own_group(0) * TILE_ROWS;
  const int first_column = own_group(1) * TILE_COLUMNS;
  const int job = own_group(2);
  const Batch batch = batches[job / g->parts];
  const int begin = job % g->parts * g->part_depth;
  const int end = min(begin + g->part_depth, g->depth);
  const int2 right_strides = (int2)(g->right_depth_stride, g->right_column_stride);

  const Share share = share_of(g->left_channel_stride);
  int4 step = advanced(0, g->steps, begin + share.step);
  int4 corners[ROWS];
  Floats sums[ROWS];
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    corners[r] = corner_of(g, place_of(g, min(first_row + share.first + r * SIDE, g->rows - 1)));
    sums[r] = 0;
  }

  for (int k = begin; k < end; k += SIDE) {
    const int4 reach = reach_of(g, step);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const int4 at = corners[r] + reach;
      const bool exists = k + share.step < end && IS_INSIDE(g, at.x, at.y, at.z);
      left_tile[share.step * LEFT_PITCH + share.first + r * SIDE] = exists ? left[batch.left + at.w] : 0;
    }
    step = advanced(step, g->steps, SIDE);
    load_tile(right_tile, RIGHT_PITCH, LANES,
              right + batch.right + k * right_strides.x + first_column * right_strides.y, right_strides,
              (int2)(end - k, g->columns - first_column));
    barrier(CLK_LOCAL_MEM_FENCE);
    multiply_tiles(left_tile, right_tile, sums);
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  const int column = first_column + get_local_id(0) * LANES;
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    const int row = first_row + get_local_id(1) * ROWS + r;
    if (row < g->rows && column < g->columns) deliver(g, TARGETS, batch, job, row, place_of(g, row), column, sums[r]);
  }
}
