// LayerNormalization, or without `centers` RMSNormalization. The result may overwrite the operand: but for the first
// element, each item reads only what it rewrites. `bias`, `means` and `factors` may be null.
#include "team.cl"

kernel void normalize_rows(global const float* operand, global const float* scale, global const float* bias,
                           global float* result, global float* means, global float* factors, int rows, int length,
                           int centers, float epsilon) {
  local T tree[TEAM];
  if (is_spare(rows)) return;
  global const float* x = operand + own_line() * length;
  global float* y = result + own_line() * length;
  // The elements are summed as their distances from the first, so equal ones have an exact mean however large.
  const float origin = centers && length > 0 && isfinite(*x) ? *x : 0;
#if TEAM > 1
  barrier(CLK_GLOBAL_MEM_FENCE);
#endif
  Floats sums = 0;
  FOR_EACH_RUN(i, count, centers ? length : 0) sums += first_lanes(load_float(x + i, count) - origin, count);
  const float mean = origin + TEAM_SUM(sum_of_lanes(sums), tree) / length;
  Floats squares = 0;
  FOR_EACH_RUN(i, count, length) {
    const Floats deviation = first_lanes(load_float(x + i, count) - mean, count);
    squares += deviation * deviation;
  }
  const float factor = 1 / sqrt(TEAM_SUM(sum_of_lanes(squares), tree) / length + epsilon);
  FOR_EACH_RUN(i, count, length) {
    const Floats scaled = (load_float(x + i, count) - mean) * factor * load_float(scale + i, count);
    store_float(bias ? scaled + load_float(bias + i, count) : scaled, y + i, count);
  }
  if (means && own_member() == 0) means[own_line()] = mean;
  if (factors && own_member() == 0) factors[own_line()] = factor;
}
