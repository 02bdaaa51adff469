// What both kernels of attention share. They take the keys a block at a time, and keep for each query the largest score
// so far, and the sums of its weights and weighted values relative to that. So no score outlives its block.
#include "strided_lanes.cl"

// Strides are those of (batch, head, position, element), and for the mask of (batch, head, query, key).
typedef struct {
  int4 query_strides;
  int4 key_strides;
  int4 value_strides;
  int4 mask_strides;
  int4 result_strides;
  int heads;
  int heads_per_key;
  int queries;
  int keys;
  int depth;
  int value_size;
  int is_causal;
  int mask_is_bool;
  float scale;
} Shape;

#define ATTENTION_PARAMETERS                                                                            \
  constant Shape *s, global const float *queries, global const float *keys, global const float *values, \
      global const uchar *mask, global float *result

// The third axis of the grid runs over the heads of all batches, and `sharing` of them have one head of this tensor.
static int head_offset(constant Shape* s, int4 strides, int sharing) {
  const int head = get_global_id(2);
  return head / s->heads * strides.x + head % s->heads / sharing * strides.y;
}

// The keys that the queries before `end` can see.
static int visible_keys(constant Shape* s, int end) { return s->is_causal ? min(s->keys, end) : s->keys; }

// What the mask adds to the scores at `at` and the `count` - 1 places after it.
static Floats load_mask(constant Shape* s, global const uchar* mask, int at, int stride, int count) {
  if (!s->mask_is_bool) return load_strided((global const float*)mask + at, stride, count);
  float lanes[LANES] = {0};
  for (int i = 0; i < min(count, LANES); ++i) lanes[i] = mask[at + i * stride] ? 0 : -INFINITY;
  return LOAD_WHOLE(lanes);
}

// What is subtracted from scores. While all are masked their weights must be 0, where -inf + inf would be NaN; a query
// that sees no key at all ends as 0 / 0, which is the NaN that Softmax gives it.
#define BASELINE(largest) ((largest) == -INFINITY ? 0 : (largest))
