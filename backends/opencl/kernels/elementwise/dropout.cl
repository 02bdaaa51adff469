// KeyedDropout in any layout. The tables give the row-major position of each element, for the axes from innermost to
// outermost in memory.
#include "lanes.cl"

static Uints mix_bits(Uints h) {
  h = (h ^ (h >> 16)) * 0x85EBCA6Bu;
  h = (h ^ (h >> 13)) * 0xC2B2AE35u;
  return h ^ (h >> 16);
}

kernel void dropout(global const float* x, global const ulong* key, int key_size, global float* y, int rows, int rank,
                    global const int* sizes, global const int* strides, int mixed_stream, int threshold, float scale) {
  const Run run = own_run(sizes[0]);
  if (run.row >= rows) return;
  const Uints first_seed = mix_bits((Uints)((uint)*key + as_uint(mixed_stream)));
  const Uints second_seed = mix_bits(first_seed + (uint)(*key >> 32) + 0x9E3779B9u);
  const Uints positions = (REINTERPRET(uint, LANE_NUMBERS) + (uint)run.column) * (uint)strides[0] +
                          (uint)offset_of(run.row, rank - 1, sizes + 1, strides + 1) + (key_size > 1 ? (uint)key[1] : 0);
  const Ints is_dropped = mix_bits(mix_bits(positions ^ first_seed) + second_seed) < as_uint(threshold);
  store_float(is_dropped ? 0 : load_float(x + run.position, run.count) * scale, y + run.position, run.count);
}
