#include "indices.cl"

kernel void embedding_bag(global const float* table, global float* result, int bags, int bag_size, int table_rows,
                          int width, INDICES_PARAMETERS) {
  const Run run = own_run(width);
  if (run.row >= bags) return;
  const Indices indices = INDICES_ARGUMENTS;
  Floats sum = 0;
  for (int i = run.row * bag_size; i < (run.row + 1) * bag_size; ++i) {
    sum += load_float(table + index_at(&indices, i, table_rows) * width + run.column, run.count);
  }
  store_float(sum, result + run.position, run.count);
}
