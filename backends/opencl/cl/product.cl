// What all kernels of a product share: their parameters, and what becomes of their sums.
#include "activation.cl"
#include "geometry.cl"
#include "strided_lanes.cl"

// The result may be the residual's buffer, and the right factor may lie in the scratch buffer.
#define PRODUCT_PARAMETERS                                                                                \
  constant Geometry *g, global const Batch *batches, global const float *left, global const float *right, \
      global const float *bias, global const float *residual, global float *result, global float *scratch
#define TARGETS ((Targets){bias, residual, result, scratch})

typedef struct {
  global const float* bias;
  global const float* residual;
  global float* result;
  global float* scratch;
} Targets;

// `sums` are those of the columns from `column` on, as far as there are any.
static void finish(constant Geometry* g, Targets to, Batch batch, int4 place, int column, Floats sums) {
  const int count = g->columns - column;
  const int at = batch.result + strided_offset(place, g->result_strides) + column * g->result_column_stride;
  if (to.bias) sums += load_strided(to.bias + batch.bias + column, 1, count);
  if (to.residual) sums += load_strided(to.residual + at, g->result_column_stride, count);
  store_strided(ACTIVATION(sums, g->alpha, g->beta), to.result + at, g->result_column_stride, count);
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
