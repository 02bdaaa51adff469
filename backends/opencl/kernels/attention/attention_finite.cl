// Marks each position of each head whose key and value are finite, so that causal attention may leave it out.
#include "attention.cl"

static bool is_finite_at(global const float* heads, int4 strides, int batch, int head, int position, int size) {
  heads += batch * strides.x + head * strides.y + position * strides.z;
  float sum = 0;
  for (int i = 0; i < size; ++i) sum += 0 * heads[i * strides.w];
  return sum == 0;
}

kernel void attention_finite(constant Shape* s, int count, global const float* keys, global const float* values,
                             global uchar* finite) {
  const int item = get_global_id(0);
  if (item >= count) return;
  const int heads = s->heads / s->heads_per_key;
  const int batch = item / s->keys / heads;
  const int head = item / s->keys % heads;
  finite[item] = is_finite_at(keys, s->key_strides, batch, head, item % s->keys, s->depth) &&
                 is_finite_at(values, s->value_strides, batch, head, item % s->keys, s->value_size);
}
