// One step of an optimizer for one parameter, which has STATES states: none for SGD, one for momentum, and two for
// Adam. An item reads all its elements before it writes any.
#include "lanes.cl"

#if STATES == 2
// The two 1 / (1 - beta^t), by one item.
kernel void correct_bias(global const float* step, global float* corrections, float log_beta1, float log_beta2) {
  if (get_global_id(0) != 0) return;
  corrections[0] = -1 / expm1(*step * log_beta1);
  corrections[1] = -1 / expm1(*step * log_beta2);
}
#endif

// The gradient gets `decay` times the parameter, and the parameter itself loses `rate * shrinkage` of its value. The
// states that are not there are null.
kernel void update(global const float* rate, global const float* corrections, global const float* parameter,
                   global const float* gradient, global const float* first, global const float* second,
                   global float* next_parameter, global float* next_first, global float* next_second, int count,
                   float decay, float shrinkage, float beta1, float beta2, float epsilon) {
  const Run run = own_run(count);
  if (run.row > 0) return;
  const Floats w = load_float(parameter + run.column, run.count);
  Floats direction = load_float(gradient + run.column, run.count);
  if (decay != 0) direction += decay * w;
#if STATES == 1
  direction += beta1 * load_float(first + run.column, run.count);
  store_float(direction, next_first + run.column, run.count);
#elif STATES == 2
  Floats m = load_float(first + run.column, run.count), v = load_float(second + run.column, run.count);
  m = INTERPOLATES_MEAN ? m + (1 - beta1) * (direction - m) : beta1 * m + (1 - beta1) * direction;
  v = INTERPOLATES_SQUARES ? v + (1 - beta2) * (direction * direction - v)
                           : beta2 * v + (1 - beta2) * direction * direction;
  store_float(m, next_first + run.column, run.count);
  store_float(v, next_second + run.column, run.count);
  direction = corrections[0] * m / (sqrt(v * corrections[1]) + epsilon);
#endif
  store_float(w * (1 - *rate * shrinkage) - *rate * direction, next_parameter + run.column, run.count);
}
