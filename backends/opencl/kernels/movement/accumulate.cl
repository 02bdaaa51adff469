// Running sums, or with IS_PRODUCT products, of the type ELEMENT along the middle axis of [outer, length, inner]. An
// item takes one line.
kernel void accumulate(global const ELEMENT* x, global ELEMENT* y, int lines, int length, int inner, int is_exclusive,
                       int is_reversed) {
  const int line = get_global_id(0);
  if (get_global_id(0) >= lines) return;
  ELEMENT total = IS_PRODUCT ? 1 : 0;
  for (int i = 0; i < length; ++i) {
    const int at = (line / inner * length + (is_reversed ? length - 1 - i : i)) * inner + line % inner;
    const ELEMENT before = total;
    total = IS_PRODUCT ? total * x[at] : total + x[at];
    y[at] = is_exclusive ? before : total;
  }
}
