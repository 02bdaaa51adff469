// Packs a right factor that is not constant as [matrix][panel][depth][panel_width]. A work-item moves one vector.
#include "geometry.cl"
#include "vectors.cl"

// `matrices` has the offset of each.
kernel void product_pack(constant Geometry* g, global const float* right, global const int* matrices, int count,
                         int x_stride, int y_stride, int z_stride, int channel_stride, int column_stride,
                         global float* packed) {
  const int panel_width = g->right_depth_stride;
  const int panels = (g->columns + panel_width - 1) / panel_width;
  int matrix = get_global_id(0);
  const int within = take_digit(&matrix, (panel_width + WIDTH - 1) / WIDTH) * WIDTH;
  const int k = take_digit(&matrix, g->depth);
  const int panel = take_digit(&matrix, panels);
  if (matrix >= count) return;
  const int column = panel * panel_width + within;
  const int from = matrices[matrix] + column * column_stride +
                   offset_of(advanced(0, g->steps, k), (int4)(x_stride, y_stride, z_stride, channel_stride));
  const Lanes lanes = column < g->columns ? load_lanes(right + from, column_stride, g->columns - column) : 0;
  store_lanes(lanes, packed + ((matrix * panels + panel) * g->depth + k) * panel_width + within, 1, panel_width - within);
}
