// Attention on a GPU, as two tiled products. A work-group has TILE_ROWS queries and TILE_COLUMNS elements of their
// results, and a block has TILE_COLUMNS keys.
#include "attention.cl"
#include "tiles.cl"

TILE_KERNEL void attention_tiles(ATTENTION_PARAMETERS) {
  // It holds in turn a tile of queries, a number from each item for each of its rows, and the weights of a block.
  TILE left_tile[TILE_COLUMNS * LEFT_PITCH];
  TILE right_tile[SIDE * RIGHT_PITCH];
  const int first_query = own_group(0) * TILE_ROWS;
  const int first_element = own_group(1) * TILE_COLUMNS;
  const int x = get_local_id(0);
  const int row = get_local_id(1) * ROWS;
  queries += head_offset(s, s->query_strides, 1) + first_query * s->query_strides.z;
  keys += head_offset(s, s->key_strides, s->heads_per_key);
  values += head_offset(s, s->value_strides, s->heads_per_key) + first_element * s->value_strides.w;

  Floats sums[ROWS];
  float largest[ROWS];
  // Of this item's keys alone.
  float total[ROWS];
#pragma unroll
  for (int r = 0; r < ROWS; ++r) sums[r] = 0, largest[r] = -INFINITY, total[r] = 0;

  const int needed = needed_keys(s, finite, first_query + TILE_ROWS);
  for (int first = 0; first < needed; first += TILE_COLUMNS) {
    Floats scores[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) scores[r] = 0;
    for (int d = 0; d < s->depth; d += SIDE) {
      load_tile(left_tile, LEFT_PITCH, ROWS, queries + d * s->query_strides.w, s->query_strides.wz,
                (int2)(s->depth - d, s->queries - first_query));
      load_tile(right_tile, RIGHT_PITCH, LANES, keys + first * s->key_strides.z + d * s->key_strides.w,
                s->key_strides.wz, (int2)(s->depth - d, needed - first));
      barrier(CLK_LOCAL_MEM_FENCE);
      multiply_tiles(left_tile, right_tile, scores);
      barrier(CLK_LOCAL_MEM_FENCE);
    }

    const int key = first + x * LANES;
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const int query = min(first_query + row + r, s->queries - 1);
      const int count = needed - key;
      Floats score = scores[r] * s->scale;
      if (count > 0) score = masked(s, mask, visible, fill, score, query, key, true, count);
      scores[r] = score = LANE_NUMBERS < count ? score : -INFINITY;
      left_tile[x * LEFT_PITCH + row + r] = fmax(fmax(score.x, score.y), fmax(score.z, score.w));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const float before = largest[r];
      for (int i = 0; i < SIDE; ++i) largest[r] = fmax(largest[r], left_tile[i * LEFT_PITCH + row + r]);
      const float baseline = BASELINE(largest[r]);
      const float decay = exp(before - baseline);
      const Floats weights = scores[r] = exp(scores[r] - baseline);
      total[r] = total[r] * decay + (weights.x + weights.y) + (weights.z + weights.w);
      sums[r] *= decay;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      local float* to = left_tile + x * LANES * LEFT_PITCH + row + r;
      to[0] = scores[r].x, to[LEFT_PITCH] = scores[r].y;
      to[2 * LEFT_PITCH] = scores[r].z, to[3 * LEFT_PITCH] = scores[r].w;
    }

    for (int k = 0; k < TILE_COLUMNS; k += SIDE) {
      load_tile(right_tile, RIGHT_PITCH, LANES, values + (first + k) * s->value_strides.z, s->value_strides.zw,
                (int2)(needed - first - k, s->value_size - first_element));
      barrier(CLK_LOCAL_MEM_FENCE);
      multiply_tiles(left_tile + k * LEFT_PITCH, right_tile, sums);
      barrier(CLK_LOCAL_MEM_FENCE);
    }
  }

#pragma unroll
  for (int r = 0; r < ROWS; ++r) left_tile[x * LEFT_PITCH + row + r] = total[r];
  barrier(CLK_LOCAL_MEM_FENCE);
  const int element = first_element + x * LANES;
  result += head_offset(s, s->result_strides, 1) + element * s->result_strides.w;
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    float whole = 0;
    for (int i = 0; i < SIDE; ++i) whole += left_tile[i * LEFT_PITCH + row + r];
    const int query = first_query + row + r;
    const int count = s->value_size - element;
    if (query >= s->queries || count <= 0) continue;
    Floats mean = sums[r] / whole;
    if (weighs_nothing(s, mask, query, whole)) mean = unweighted(s, values + x * LANES * s->value_strides.w, count);
    store_strided(mean, result + query * s->result_strides.z, s->result_strides.w, count);
  }
}
