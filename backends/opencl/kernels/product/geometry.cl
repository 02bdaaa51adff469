// Where the factors and the result of a product lie; see product.h, whose fields these are.
//
// A row is a place in an image, and a step of the depth is a channel at a tap of a window. Both are an int4, whose x, y
// and z are spatial and whose w is the image or the channel.

typedef struct {
  int4 places;
  int4 steps;
  int4 sizes;
  int4 strides;
  int4 dilations;
  int4 origins;
  int4 left_strides;
  int4 result_strides;
  int rows;
  int columns;
  int depth;
  int batches;
  int left_channel_stride;
  int columns_per_left;
  int result_column_stride;
  // Of the right factor as the kernel is given it, which may be packed.
  int right_depth_stride;
  int right_column_stride;
  int right_panel_width;
  int skips_outside;
  // The depth is summed in `parts` parts. Several leave their sums in the scratch buffer, from `partial_sums` on.
  int parts;
  int part_depth;
  int partial_sums;
  // The results are clipped to these.
  float low;
  float high;
} Geometry;

// Offsets into each buffer.
typedef struct {
  int left;
  int right;
  int result;
  int bias;
} Batch;

// Takes the least digit off `number`. Most bases are 1, and a division is slow.
static int take_digit(int* number, int base) {
  if (base == 1) return 0;
  const int rest = (uint)*number / (uint)base;
  const int digit = *number - rest * base;
  *number = rest;
  return digit;
}

static int4 place_of(constant Geometry* g, int row) {
  const int z = take_digit(&row, g->places.z);
  const int y = take_digit(&row, g->places.y);
  const int x = take_digit(&row, g->places.x);
  return (int4)(x, y, z, row);
}

// The step that lies `count` after `step`.
static int4 advanced(int4 step, int4 steps, int count) {
  step.w += count;
  if (step.w < steps.w) return step;
  int carry = step.w;
  step.w = take_digit(&carry, steps.w);
  step.z += carry;
  if (step.z < steps.z) return step;
  carry = step.z;
  step.z = take_digit(&carry, steps.z);
  carry += step.y;
  step.y = take_digit(&carry, steps.y);
  step.x += carry;
  return step;
}

static int strided_offset(int4 index, int4 strides) {
  const int4 terms = index * strides;
  return terms.x + terms.y + terms.z + terms.w;
}

// The left factor's element at a row and a step is at the sum of these two: its coordinates, and its offset as w.
static int4 corner_of(constant Geometry* g, int4 place) {
  const int4 corner = place * g->strides + g->origins;
  return (int4)(corner.xyz, strided_offset(corner, g->left_strides));
}

static int4 reach_of(constant Geometry* g, int4 step) {
  const int4 reach = step * g->dilations;
  return (int4)(reach.xyz, strided_offset(reach, (int4)(g->left_strides.xyz, g->left_channel_stride)));
}

// For coordinates that are numbers or vectors. Elsewhere lies padding, which is 0.
#define IS_WITHIN(at, size) (((at) >= 0) & ((at) < (size)))
#define IS_INSIDE(g, i, j, k) (IS_WITHIN(i, g->sizes.x) & IS_WITHIN(j, g->sizes.y) & IS_WITHIN(k, g->sizes.z))
