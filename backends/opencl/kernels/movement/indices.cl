// Finds the blocks of adjacent elements that a tensor of indices names.
#include "lanes.cl"

// `fault` is null if the indices are known to be in range.
typedef struct {
  global const int* values;
  // Whether the values are longs, and not ints.
  int are_wide;
  volatile global int* fault;
  int fault_code;
} Indices;

#define INDICES_PARAMETERS global const int *index_values, int are_wide, volatile global int *fault, int fault_code
#define INDICES_ARGUMENTS {index_values, are_wide, fault, fault_code}

// Along an axis of `size`. An index that is out of range is reported, and reads as 0.
static int index_at(const Indices* indices, int position, int size) {
  const long index = indices->are_wide ? ((global const long*)indices->values)[position] : indices->values[position];
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  atomic_max(indices->fault, indices->fault_code);
  return 0;
}

// A block's own coordinates along the first `rank` axes of the tables give a part of its offset, and `depth` indices
// along the remaining axes give the rest. The indices repeat after `period` blocks.
#define BLOCKS_PARAMETERS int rank, int depth, int period, global const int *sizes, global const int *strides
#define BLOCKS_ARGUMENTS rank, depth, period, sizes, strides

static int offset_of_block(int block, const Indices* indices, BLOCKS_PARAMETERS) {
  int offset = offset_of(block, rank, sizes, strides);
  const int first = block % period * depth;
  for (int i = 0; i < depth; ++i) offset += index_at(indices, first + i, sizes[rank + i]) * strides[rank + i];
  return offset;
}
