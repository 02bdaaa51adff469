// Softmax of each row, or with TAKES_LOG its logarithm. Each item rewrites only what it reads.
#include "team.cl"

kernel void softmax(global const float* operand, global float* result, int rows, int length) {
  local T tree[TEAM];
  if (is_spare(rows)) return;
  global const float* x = operand + own_line() * length;
  global float* y = result + own_line() * length;
  // NaN is passed over here, and spoils the sum.
  Floats largest = -INFINITY;
  FOR_EACH_RUN(i, count, length) {
    const Floats value = load_float(x + i, count);
    largest = value > largest ? value : largest;
  }
  const float maximum = TEAM_MAX(max_of_lanes(largest), tree);
  // The maximum adds 1 to the sum, beside which the others could vanish. So the logarithm is of 1 plus those.
  Floats sums = 0, maxima = 0;
  FOR_EACH_RUN(i, count, length) {
    const Floats difference = load_float(x + i, count) - maximum;
    const Floats power = exp(difference);
    const Floats of_maximum = TAKES_LOG ? (difference == 0 ? power : (Floats)0) : (Floats)0;
    sums += first_lanes(power - of_maximum, count);
    maxima += first_lanes(of_maximum, count);
    store_float(TAKES_LOG ? difference : power, y + i, count);
  }
  const float sum = TEAM_SUM(sum_of_lanes(sums), tree);
  const float correction = TAKES_LOG ? log1p(sum + (TEAM_SUM(sum_of_lanes(maxima), tree) - 1)) : 1 / sum;
  FOR_EACH_RUN(i, count, length) {
    const Floats value = load_float(y + i, count);
    store_float(TAKES_LOG ? value - correction : value * correction, y + i, count);
  }
}
