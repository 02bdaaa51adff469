// Trilu, for elements of the type BITS. `diagonal` may be null.
kernel void triangle(global const BITS* x, global const long* diagonal, global BITS* y, int count, int rows,
                     int columns, int is_upper) {
  const int item = get_global_id(0);
  if (get_global_id(0) >= count) return;
  const long k = diagonal ? *diagonal : 0;
  const int own = item % columns - item / columns % rows;
  y[item] = (is_upper ? own >= k : own <= k) ? x[item] : 0;
}
