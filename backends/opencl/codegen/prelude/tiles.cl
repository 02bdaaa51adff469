// Tiles in local memory that a work-group of SIDE by SIDE items multiplies, SIDE steps of the depth at a time. Item
// (x, y) has the sums of LANES columns from x * LANES on, in ROWS rows from y * ROWS on. It needs lanes.cl.
#include "grid.cl"
#include "stored.cl"

#define TILE_ROWS (SIDE * ROWS)
#define TILE_COLUMNS (SIDE * LANES)
// Both tiles are [depth][pitch]. The slack spreads the steps over the banks, and keeps vectors aligned.
#define LEFT_PITCH (TILE_ROWS + LANES)
#define RIGHT_PITCH (TILE_COLUMNS + LANES)
#define TILE_KERNEL kernel __attribute__((reqd_work_group_size(SIDE, SIDE, 1)))
#define TILE local __attribute__((aligned(sizeof(Floats)))) float

// What an item loads of a tile: one step of the depth, in every SIDE-th row or column from `first` on.
typedef struct {
  int step;
  int first;
} Share;

// Neighbouring items read neighbouring elements.
static Share share_of(int depth_stride) {
  const int x = get_local_id(0);
  const int y = get_local_id(1);
  return depth_stride == 1 ? (Share){x, y} : (Share){y, x};
}

// Fills `count` * SIDE rows or columns, with zeros beyond `extent`. `strides` and `extent` are (depth, the other axis).
static void load_tile(local float* tile, int pitch, int count, global const STORED* from, int2 strides, int2 extent) {
  const Share share = share_of(strides.x);
#pragma unroll
  for (int i = 0; i < count; ++i) {
    const int across = share.first + i * SIDE;
    const bool exists = share.step < extent.x && across < extent.y;
    tile[share.step * pitch + across] = exists ? READ(from, share.step * strides.x + across * strides.y) : 0;
  }
}

static void multiply_tiles(local const float* left, local const float* right, Floats sums[ROWS]) {
  left += get_local_id(1) * ROWS;
  right += get_local_id(0) * LANES;
#pragma unroll
  for (int k = 0; k < SIDE; ++k) {
    const Floats columns = *(local const Floats*)(right + k * RIGHT_PITCH);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) sums[r] += left[k * LEFT_PITCH + r] * columns;
  }
}
