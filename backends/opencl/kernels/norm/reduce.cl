// Reduces any set of axes. It needs the type T, NEUTRAL, PREPARE(x), COMBINE(a, b) and FINISH(x, count).
#include "group.cl"

// Where element `index` of a contiguous array with the slice sizes `own` lies in one with the slice sizes `other`.
int translate(int index, global const int* own, global const int* other, int rank) {
  int offset = 0;
  for (int axis = 0; axis < rank - 1; ++axis) {
    offset += index / own[axis] * other[axis];
    index %= own[axis];
  }
  return rank > 0 ? offset + index * other[rank - 1] : 0;
}

// `lanes` items share each result, and lie `step` apart: side by side if the terms do, else with other results between
// them. The grid's second axis cuts the terms into `parts` of `part_length`; if there are several, `to` gets a row for
// each.
kernel void reduce(global const T* restrict from, global T* restrict to, global const int* input_slice_sizes,
                   global const int* output_slice_sizes, global const int* axis_slice_sizes,
                   global const int* term_slice_sizes, int kept_rank, int reduced_rank, int results, int terms,
                   int lanes, int step, int parts, int part_length, local T* tree) {
  const int item = get_local_id(0);
  const int lane = item / step % lanes;
  const int result = own_group(0) * ((int)get_local_size(0) / lanes) + item / (step * lanes) * step + item % step;
  const int part = get_global_id(1);
  T value = NEUTRAL;
  if (result < results && terms > 0) {
    from += translate(result, output_slice_sizes, input_slice_sizes, kept_rank);
    const int end = min(terms - part * part_length, part_length) + part * part_length;
    for (int term = part * part_length + lane; term < end; term += lanes) {
      const T x = from[translate(term, term_slice_sizes, axis_slice_sizes, reduced_rank)];
      const T prepared = PREPARE(x);
      value = COMBINE(value, prepared);
    }
  }
  value = combine_lanes(value, tree, lane, lanes, step);
  if (result < results && lane == 0) to[part * results + result] = parts > 1 ? value : FINISH(value, terms);
}
