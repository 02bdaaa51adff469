// Gather, GatherElements and GatherND, for elements of the type BITS.
#include "indices.cl"

kernel void gather(global const BITS* data, global BITS* result, int blocks, int length, INDICES_PARAMETERS,
                   BLOCKS_PARAMETERS) {
  const Run run = own_run(length);
  if (run.row >= blocks) return;
  const Indices indices = INDICES_ARGUMENTS;
  const int offset = offset_of_block(run.row, &indices, BLOCKS_ARGUMENTS);
  STORE(BITS, LOAD(BITS, data + offset + run.column, run.count), result + run.position, run.count);
}
