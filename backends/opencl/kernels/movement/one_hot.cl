// OneHot, for values of the type BITS and indices of the type INDEX. The result is [outer, depth, inner].
kernel void one_hot(global const INDEX* indices, global const BITS* values, global BITS* result, int count, int depth,
                    int inner) {
  const int item = get_global_id(0);
  if (get_global_id(0) >= count) return;
  const int place = item / inner % depth;
  const long index = indices[item / inner / depth * inner + item % inner];
  result[item] = values[index == place || index == place - depth ? 1 : 0];
}
