// Reduces across the items of a work-group, by a tree in local memory. Its order is fixed, and so is its result.
// It needs the type T and COMBINE(a, b).
#include "grid.cl"

// Every item of the group, which has one axis, must call this. Each is lane `lane` of `lanes`, a power of two, whose
// local ids lie `step` apart. `tree` has an element for each item, and may be used again at once. All lanes get the
// result.
T combine_lanes(T value, local T* tree, int lane, int lanes, int step) {
  const int item = get_local_id(0);
  tree[item] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    if (lane < distance) tree[item] = COMBINE(tree[item], tree[item + distance * step]);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  value = tree[item - lane * step];
  barrier(CLK_LOCAL_MEM_FENCE);
  return value;
}
