// A product in which each column has a left factor of its own, or shares it with a few neighbours. Nothing is reused
// across columns, so there are no tiles: a work-item sums VECTORS vectors of one row.
#include "product.cl"

static Floats load_left(constant Geometry* g, global const float* left, int column) {
  const int count = g->columns - column;
  if (g->columns_per_left == 1) return load_strided(left + column, 1, count);
  if (g->columns_per_left == g->columns) return *left;
  float lanes[LANES] = {0};
  for (int i = 0; i < min(count, LANES); ++i) lanes[i] = left[(column + i) / g->columns_per_left];
  return LOAD_WHOLE(lanes);
}

kernel void product_depthwise(PRODUCT_PARAMETERS) {
  int part = get_global_id(0);
  const int first_column = take_digit(&part, (g->columns + VECTORS * LANES - 1) / (VECTORS * LANES)) * VECTORS * LANES;
  const int row = take_digit(&part, g->rows);
  if (part >= g->parts) return;
  const Batch batch = batches[0];
  const int begin = part * g->part_depth;
  const int end = min(begin + g->part_depth, g->depth);
  const int4 place = place_of(g, row);
  const int4 corner = corner_of(g, place);

  Floats sums[VECTORS];
#pragma unroll
  for (int v = 0; v < VECTORS; ++v) sums[v] = 0;
  int4 step = advanced(0, g->steps, begin);
  for (int k = begin; k < end; ++k, step = advanced(step, g->steps, 1)) {
    const int4 at = corner + reach_of(g, step);
    const bool is_inside = IS_INSIDE(g, at.x, at.y, at.z);
    if (!is_inside && g->skips_outside) continue;
    global const float* weights = right + batch.right + k * g->right_depth_stride;
#pragma unroll
    for (int v = 0; v < VECTORS; ++v) {
      const int column = first_column + v * LANES;
      if (column >= g->columns) break;
      const Floats values = is_inside ? load_left(g, left + batch.left + at.w, column) : (Floats)0;
      sums[v] += values * load_strided(weights + column, 1, g->columns - column);
    }
  }
#pragma unroll
  for (int v = 0; v < VECTORS; ++v) {
    const int column = first_column + v * LANES;
    if (column < g->columns) deliver(g, TARGETS, batch, part, row, place, column, sums[v]);
  }
}
