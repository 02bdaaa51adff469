// The second stage of reduce.cl, with the same macros: a work-group for each result combines its parts.
#include "group.cl"

kernel void reduce_parts(global const T* restrict from, global T* restrict to, int results, int terms, int parts,
                         local T* tree) {
  const int lane = get_local_id(0), lanes = get_local_size(0), result = own_group(0);
  T value = NEUTRAL;
  for (int part = lane; part < parts; part += lanes) value = COMBINE(value, from[part * results + result]);
  value = combine_lanes(value, tree, lane, lanes, 1);
  if (lane == 0) to[result] = FINISH(value, terms);
}
