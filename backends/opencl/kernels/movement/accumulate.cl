// Running sums, or with IS_PRODUCT products, of the type ELEMENT along the middle axis of [outer, length, inner]. Each
// line is cut into `parts`, and an item takes one.
#define NEUTRAL (IS_PRODUCT ? 1 : 0)
#define COMBINE(a, b) (IS_PRODUCT ? (a) * (b) : (a) + (b))
#define LINE_PARAMETERS \
  global const ELEMENT *x, global ELEMENT *totals, int lines, int length, int inner, int parts, int is_reversed

typedef struct {
  int first;
  int step;
  int count;
} Part;

static Part own_part(int lines, int length, int inner, int parts, int is_reversed) {
  const int line = get_global_id(0) % lines, most = (length + parts - 1) / parts;
  const int start = get_global_id(0) / lines * most;
  return (Part){(line / inner * length + (is_reversed ? length - 1 - start : start)) * inner + line % inner,
                is_reversed ? -inner : inner, min(most, length - start)};
}

// `totals` is [parts, lines].
kernel void accumulate_totals(LINE_PARAMETERS) {
  if (get_global_id(0) >= lines * parts) return;
  const Part part = own_part(lines, length, inner, parts, is_reversed);
  ELEMENT total = NEUTRAL;
  for (int i = 0; i < part.count; ++i) total = COMBINE(total, x[part.first + i * part.step]);
  totals[get_global_id(0)] = total;
}

kernel void accumulate(LINE_PARAMETERS, global ELEMENT* y, int is_exclusive) {
  if (get_global_id(0) >= lines * parts) return;
  const Part part = own_part(lines, length, inner, parts, is_reversed);
  ELEMENT total = NEUTRAL;
  for (int earlier = get_global_id(0) % lines; earlier < get_global_id(0); earlier += lines)
    total = COMBINE(total, totals[earlier]);
  for (int i = 0; i < part.count; ++i) {
    const int at = part.first + i * part.step;
    const ELEMENT before = total;
    total = COMBINE(total, x[at]);
    y[at] = is_exclusive ? before : total;
  }
}
