// The second stage of a product whose depth was split: adds the parts in a fixed order.
#include "product.cl"

kernel void product_parts(PRODUCT_PARAMETERS) {
  int rest = get_global_id(0);
  const int column = take_digit(&rest, (g->columns + LANES - 1) / LANES) * LANES;
  const int row = take_digit(&rest, g->rows);
  if (rest >= g->batches) return;
  Floats sums = 0;
  for (int part = 0; part < g->parts; ++part) {
    sums += load_strided(partial_sums(g, scratch, rest * g->parts + part, row, column), 1, g->columns - column);
  }
  finish(g, TARGETS, batches[rest], place_of(g, row), column, sums);
}
