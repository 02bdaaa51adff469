// Packs a right factor that is not constant as [matrix][panel][depth][panel width]. A work-item moves one vector of
// columns at STEPS steps of the depth, so that on a CPU it uses whole cache lines whichever way the factor lies.
#include "geometry.cl"
#include "strided_lanes.cl"

// `matrices` has the offset of each.
kernel void product_pack(constant Geometry* g, global const float* right, global const int* matrices, int count,
                         int x_stride, int y_stride, int z_stride, int channel_stride, int column_stride,
                         global float* packed) {
  const int panel_width = g->right_depth_stride;
  const int panels = (g->columns + panel_width - 1) / panel_width;
  const int blocks = (g->depth + STEPS - 1) / STEPS;
  int matrix = get_global_id(0);
  const int within = take_digit(&matrix, (panel_width + LANES - 1) / LANES) * LANES;
  // Items follow each other as the factor's elements do.
  const int inner = take_digit(&matrix, column_stride == 1 ? panels : blocks);
  const int outer = take_digit(&matrix, column_stride == 1 ? blocks : panels);
  if (matrix >= count) return;
  const int panel = column_stride == 1 ? inner : outer;
  const int first = (column_stride == 1 ? outer : inner) * STEPS;
  const int steps = min(STEPS, g->depth - first);
  const int column = panel * panel_width + within;
  const int columns = min(LANES, g->columns - column);

  int starts[STEPS];
  int4 step = advanced(0, g->steps, first);
  for (int k = 0; k < steps; ++k, step = advanced(step, g->steps, 1)) {
    starts[k] = matrices[matrix] + strided_offset(step, (int4)(x_stride, y_stride, z_stride, channel_stride));
  }
  float block[STEPS][LANES] = {{0}};
  if (column_stride == 1 && columns == LANES) {
    for (int k = 0; k < steps; ++k) STORE_WHOLE(LOAD_WHOLE(right + starts[k] + column), block[k]);
  } else {
    for (int i = 0; i < columns; ++i) {
      for (int k = 0; k < steps; ++k) block[k][i] = right[starts[k] + (column + i) * column_stride];
    }
  }
  packed += ((matrix * panels + panel) * g->depth + first) * panel_width + within;
  for (int k = 0; k < steps; ++k)
    store_strided(LOAD_WHOLE(block[k]), packed + k * panel_width, 1, panel_width - within);
}
