// What all kernels of a product share: their parameters, and what becomes of their sums.
#include "scalar.cl"
#include "geometry.cl"
#include "stored.cl"
#include "strided_lanes.cl"

// The result may be the residual's buffer, and the right factor may lie in the scratch buffer.
#define PRODUCT_PARAMETERS                                                                                \
  constant Geometry *g, global const Batch *batches, global const float *left, global const STORED *right, \
      global const float *bias, global const float *residual, global float *result, global float *scratch
#define TARGETS ((Targets){left, right, bias, residual, result, scratch})

typedef struct {
  global const float* left;
  global const STORED* right;
  global const float* bias;
  global const float* residual;
  global float* result;
  global float* scratch;
} Targets;

// One sum of a product that is not depthwise, without the taps outside the left factor.
static float sum_inside(constant Geometry* g, Targets to, Batch batch, int4 place, int column) {
  const int in_panel = column % g->right_panel_width;
  global const STORED* weights = to.right + batch.right + (column - in_panel) * g->depth + in_panel * g->right_column_stride;
  const int4 corner = corner_of(g, place);
  float sum = 0;
  int4 step = 0;
  for (int k = 0; k < g->depth && !isnan(sum); ++k, step = advanced(step, g->steps, 1)) {
    const int4 at = corner + reach_of(g, step);
    if (IS_INSIDE(g, at.x, at.y, at.z)) sum += to.left[batch.left + at.w] * READ(weights, k * g->right_depth_stride);
  }
  return sum;
}

// `sums` are those of the columns from `column` on, as far as there are any.
static void finish(constant Geometry* g, Targets to, Batch batch, int4 place, int column, Floats sums) {
  const int count = g->columns - column;
  const int at = batch.result + strided_offset(place, g->result_strides) + column * g->result_column_stride;
  // The kernels for tiles and panels multiply those taps as zeros, which can only do harm by giving NaN.
  if (g->skips_outside && g->columns_per_left == 0 && any(isnan(sums))) {
    float lanes[LANES];
    STORE_WHOLE(sums, lanes);
#pragma nounroll
    for (int i = 0; i < min(count, LANES); ++i) lanes[i] = sum_inside(g, to, batch, place, column + i);
    sums = LOAD_WHOLE(lanes);
  }
  if (to.bias) sums += load_strided(to.bias + batch.bias + column, 1, count);
  if (to.residual) sums += load_strided(to.residual + at, g->result_column_stride, count);
  sums = sums < g->low ? g->low : sums;
  sums = sums > g->high ? g->high : sums;
  ACTIVATION
  store_strided(sums, to.result + at, g->result_column_stride, count);
}

// A job is one part of one batch: batch * parts + part.
static global float* partial_sums(constant Geometry* g, global float* scratch, int job, int row, int column) {
  return scratch + g->partial_sums + (job * g->rows + row) * g->columns + column;
}

static void deliver(constant Geometry* g, Targets to, Batch batch, int job, int row, int4 place, int column,
                    Floats sums) {
  if (g->parts == 1) {
    finish(g, to, batch, place, column, sums);
  } else {
    store_strided(sums, partial_sums(g, to.scratch, job, row, column), 1, g->columns - column);
  }
}
