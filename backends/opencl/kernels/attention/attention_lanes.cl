// Attention on a CPU. A work-item has one query in each lane, so that softmax never looks across lanes, and keys and
// values are read as single numbers at any strides. No head is larger than MAX_HEAD_SIZE.
#include "attention.cl"

// Enough independent sums to hide the latency of an addition.
#define BLOCK 8

kernel void attention_lanes(ATTENTION_PARAMETERS) {
  const int query = get_global_id(0) * LANES;
  const int count = s->queries - query;
  queries += head_offset(s, s->query_strides, 1) + query * s->query_strides.z;
  keys += head_offset(s, s->key_strides, s->heads_per_key);
  values += head_offset(s, s->value_strides, s->heads_per_key);
  result += head_offset(s, s->result_strides, 1) + query * s->result_strides.z;

  Floats scaled[MAX_HEAD_SIZE];
  Floats sums[MAX_HEAD_SIZE];
  for (int d = 0; d < s->depth; ++d) {
    scaled[d] = s->scale * load_strided(queries + d * s->query_strides.w, s->query_strides.z, count);
  }
  for (int e = 0; e < s->value_size; ++e) sums[e] = 0;
  Floats largest = -INFINITY;
  Floats total = 0;

  const int needed = needed_keys(s, finite, query + LANES);
  for (int first = 0; first < needed; first += BLOCK) {
    // Beyond the last key, that one is read again.
    global const float* rows[BLOCK];
    Floats scores[BLOCK];
#pragma unroll
    for (int j = 0; j < BLOCK; ++j) rows[j] = keys + min(first + j, needed - 1) * s->key_strides.z, scores[j] = 0;
    for (long d = 0, at = 0; d < s->depth; ++d, at += s->key_strides.w) {
#pragma unroll
      for (int j = 0; j < BLOCK; ++j) scores[j] += rows[j][at] * scaled[d];
    }

    Floats weights[BLOCK];
#pragma unroll
    for (int j = 0; j < BLOCK; ++j) weights[j] = scores[j];
    const Floats before = largest;
#pragma nounroll
    for (int j = 0; j < BLOCK; ++j) {
      const int key = first + j;
      Floats score = -INFINITY;
      if (key < needed) score = masked(s, mask, visible, fill, weights[j], query, key, false, count);
      largest = score > largest ? score : largest;
      weights[j] = score;
    }
    const Floats baseline = BASELINE(largest);
    const Floats decay = exp(before - baseline);
    total *= decay;
#pragma nounroll
    for (int j = 0; j < BLOCK; ++j) total += weights[j] = exp(weights[j] - baseline);
    // The last key shares its weight with its copies, since a weight of 0 would make NaN of an infinite value.
    if (first + BLOCK > needed) {
      const int last = needed - 1 - first;
      const Floats share = weights[last] / (float)(BLOCK - last);
#pragma nounroll
      for (int j = last; j < BLOCK; ++j) weights[j] = share;
    }

#pragma unroll
    for (int j = 0; j < BLOCK; ++j) {
      rows[j] = values + min(first + j, needed - 1) * s->value_strides.z;
      scores[j] = weights[j];
    }
    for (long e = 0, at = 0; e < s->value_size; ++e, at += s->value_strides.w) {
      Floats sum = sums[e] * decay;
#pragma unroll
      for (int j = 0; j < BLOCK; ++j) sum += rows[j][at] * scores[j];
      sums[e] = sum;
    }
  }
  for (int e = 0; e < s->value_size; ++e) {
    store_strided(sums[e] / total, result + e * s->result_strides.w, s->result_strides.z, count);
  }

  float totals[LANES];
  STORE_WHOLE(total, totals);
  for (int i = 0; i < min(count, LANES); ++i) {
    if (!weighs_nothing(s, mask, query + i, totals[i])) continue;
    for (int e = 0; e < s->value_size; e += LANES) {
      store_strided(unweighted(s, values + e * s->value_strides.w, s->value_size - e),
                    result + i * s->result_strides.z + e * s->result_strides.w, s->result_strides.w, s->value_size - e);
    }
  }
}
