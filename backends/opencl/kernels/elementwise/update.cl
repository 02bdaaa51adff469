// One step of an optimizer. The host defines RATES and UPDATE, which are the programs of lowering/scalar/updates.h, and
// STATES: none for SGD, one for momentum, and two for Adam.
#include "scalar.cl"

// By one item, for all parameters.
kernel void find_rates(global const float* rate, global const float* step, global float* rates) {
  if (get_global_id(0) != 0) return;
  Floats found[3];
  RATES
  for (int i = 0; i < 3; ++i) rates[i] = found[i].s0;
}

// For one parameter. The states that are not there are null. An item reads all its elements before it writes any.
kernel void update(global const float* rates, global const float* parameter, global const float* gradient,
                   global const float* first, global const float* second, global float* next_parameter,
                   global float* next_first, global float* next_second, int count) {
  const Run run = own_run(count);
  if (run.row > 0) return;
#define OWN(tensor) load_float(tensor + run.column, run.count)
  Floats next[3];
  UPDATE
  store_float(next[0], next_parameter + run.column, run.count);
  if (STATES > 0) store_float(next[1], next_first + run.column, run.count);
  if (STATES > 1) store_float(next[2], next_second + run.column, run.count);
}
