// What both kernels of attention share. They take the keys a block at a time, and keep for each query the largest score
// so far, and the sums of its weights and weighted values relative to that. So no score outlives its block.
#include "strided_lanes.cl"

// Strides are those of (batch, head, position, element), and for the masks of (batch, head, query, key).
typedef struct {
  int4 query_strides;
  int4 key_strides;
  int4 value_strides;
  int4 mask_strides;
  int4 visible_strides;
  int4 fill_strides;
  int4 result_strides;
  int heads;
  int heads_per_key;
  int queries;
  int keys;
  int depth;
  int value_size;
  int is_causal;
  int mask_is_bool;
  int is_standard;
  int zeroes_nan;
  float scale;
} Shape;

// `finite` is null unless later keys may be left out; see attention_finite.cl.
#define ATTENTION_PARAMETERS                                                                            \
  constant Shape *s, global const float *queries, global const float *keys, global const float *values, \
      global const uchar *mask, global const uchar *visible, global const float *fill,                  \
      global const uchar *finite, global float *result

// The third axis of the grid runs over the heads of all batches, and `sharing` of them have one head of this tensor.
static int head_offset(constant Shape* s, int4 strides, int sharing) {
  const int head = get_global_id(2);
  return head / s->heads * strides.x + head % s->heads / sharing * strides.y;
}

// Where a mask has its element for a query and a key of this head.
static int mask_offset(constant Shape* s, int4 strides, int query, int key) {
  return head_offset(s, strides, 1) + query * strides.z + key * strides.w;
}

// How many keys bear on the queries before `end`. A hidden one does if it is not finite, since 0 * NaN is NaN.
static int needed_keys(constant Shape* s, global const uchar* finite, int end) {
  int needed = s->keys;
  if (!finite) return needed;
  finite += (int)get_global_id(2) / s->heads_per_key * s->keys;
  while (needed > end && finite[needed - 1]) --needed;
  return needed;
}

// 1 or 0 for the flag at `flags` and those at the `count` - 1 places after it.
static Floats load_flags(global const uchar* flags, int stride, int count) {
  float lanes[LANES] = {0};
  for (int i = 0; i < min(count, LANES); ++i) lanes[i] = flags[i * stride] ? 1 : 0;
  return LOAD_WHOLE(lanes);
}

// Masks `count` scores, of which the first is that of `query` and `key`. The others are of the next keys, or else of
// the next queries.
static Floats masked(constant Shape* s, global const uchar* mask, global const uchar* visible, global const float* fill,
                     Floats scores, int query, int key, bool along_keys, int count) {
#define STEP(strides) (along_keys ? (strides).w : (strides).z)
  if (mask) {
    const int at = mask_offset(s, s->mask_strides, query, key);
    if (s->mask_is_bool) {
      scores = load_flags(mask + at, STEP(s->mask_strides), count) > 0 ? scores : scores - INFINITY;
    } else {
      scores += load_strided((global const float*)mask + at, STEP(s->mask_strides), count);
    }
  }
  if (s->is_causal) scores = LANE_NUMBERS * (along_keys ? -1 : 1) < key - query ? scores - INFINITY : scores;
  if (visible) {
    const Floats flags = load_flags(visible + mask_offset(s, s->visible_strides, query, key), STEP(s->visible_strides), count);
    const Floats others = load_strided(fill + mask_offset(s, s->fill_strides, query, key), STEP(s->fill_strides), count);
    scores = flags > 0 ? scores : others;
  }
#undef STEP
  return scores;
}

// What is subtracted from scores. While all are masked their weights must be 0, where -inf + inf would be NaN; a query
// that sees no key at all ends as 0 / 0, which is the NaN that Softmax gives it.
#define BASELINE(largest) ((largest) == -INFINITY ? 0 : (largest))

// Whether the weights of a query are all 0, rather than those of Softmax, which divides by `total`.
static bool weighs_nothing(constant Shape* s, global const uchar* mask, int query, float total) {
  if (!s->is_standard) return s->zeroes_nan && !(total > 0);
  if (!mask) return false;
  for (int key = 0, at = mask_offset(s, s->mask_strides, query, 0); key < s->keys; ++key, at += s->mask_strides.w) {
    float addend = s->mask_is_bool ? (mask[at] ? 0 : -INFINITY) : ((global const float*)mask)[at];
    if (s->is_causal && key > query) addend -= INFINITY;
    if (!(addend <= -FLT_MAX)) return false;
  }
  return true;
}

// What weights of 0 make of `count` neighbouring elements of all values: 0, or NaN where one is not finite.
static Floats unweighted(constant Shape* s, global const float* values, int count) {
  Floats sums = 0;
  for (int key = 0; key < s->keys; ++key) sums += 0 * load_strided(values + key * s->value_strides.z, s->value_strides.w, count);
  return sums;
}
