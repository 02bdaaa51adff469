// A product by weights of CODE_BITS bits that are quantized by blocks. An item multiplies ROWS rows by LANES columns, over
// some of the blocks. Codes, scales and zero points lie in row-major panels that are `width` columns wide.
#include "lanes.cl"
#include "scalar.cl"

#define IN_WORD (32 / CODE_BITS)

// One item for each block of each row.
kernel void round_blocks(global const float* x, global float* rounded, int rows, int depth, int block_size, float least) {
  const int blocks = (depth + block_size - 1) / block_size, row = get_global_id(0) / blocks;
  if (row >= rows) return;
  const int first = row * depth + get_global_id(0) % blocks * block_size;
  const int end = min(first + block_size, (row + 1) * depth);
  float most = 0;
  for (int i = first; i < end; ++i) most = fmax(most, fabs(x[i]));
  const float inverse = most > least ? 127 / most : 0;
  for (int i = first; i < end; ++i) rounded[i] = rint(x[i] * inverse) * (most / 127);
}

static void finish(Floats sums, global const float* bias, global const float* residual, global float* result, int at,
                   int column, int count) {
  if (bias) sums += load_float(bias + column, count);
  if (residual) sums += load_float(residual + at, count);
  ACTIVATION
  store_float(sums, result + at, count);
}

kernel void block_product(global const float* x, global const uint* words, global const float* scales,
                          global const float* zeros, global const float* bias, global const float* residual,
                          global float* result, global float* scratch, int first_part, int rows, int columns, int depth,
                          int block_size, int width, int parts, int part_blocks) {
  const int runs = (columns + LANES - 1) / LANES, tiles = (rows + ROWS - 1) / ROWS, item = get_global_id(0);
  const int column = item % runs * LANES, top = item / runs % tiles * ROWS, part = item / runs / tiles;
  if (part >= parts) return;
  const int blocks = (depth + block_size - 1) / block_size, panel = column / width;
  words += panel * blocks * (block_size / IN_WORD) * width + column % width;
  Floats sums[ROWS];
  global const float* left[ROWS];
#pragma unroll
  for (int r = 0; r < ROWS; ++r) sums[r] = 0, left[r] = x + min(top + r, rows - 1) * depth;
  for (int block = part * part_blocks; block < min((part + 1) * part_blocks, blocks); ++block) {
    const int at = (panel * blocks + block) * width + column % width;
    const Floats scale = WIDE(vload)(0, scales + at);
    const Floats zero = zeros ? WIDE(vload)(0, zeros + at) : (Floats)(1 << (CODE_BITS - 1));
    for (int k = block * block_size; k < min((block + 1) * block_size, depth); k += IN_WORD) {
      const Uints word = WIDE(vload)(0, words + k / IN_WORD * width);
#pragma unroll
      for (int i = 0; i < IN_WORD; ++i) {
        if (k + i >= depth) break;
        const Floats weight = (CONVERT(float, REINTERPRET(int, (word >> (i * CODE_BITS)) & ((1 << CODE_BITS) - 1))) - zero) * scale;
#pragma unroll
        for (int r = 0; r < ROWS; ++r) sums[r] += left[r][k + i] * weight;
      }
    }
  }
  const int count = min(LANES, columns - column);
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    if (top + r >= rows) break;
    const int at = (top + r) * columns + column;
    if (parts > 1) {
      store_float(sums[r], scratch + first_part + part * rows * columns + at, count);
    } else {
      finish(sums[r], bias, residual, result, at, column, count);
    }
  }
}

kernel void add_block_parts(global const float* scratch, int first_part, global const float* bias,
                            global const float* residual, global float* result, int rows, int columns, int parts) {
  const Run run = own_run(columns);
  if (run.row >= rows) return;
  Floats sums = 0;
  for (int part = 0; part < parts; ++part)
    sums += load_float(scratch + first_part + part * rows * columns + run.position, run.count);
  finish(sums, bias, residual, result, run.position, run.column, run.count);
}
