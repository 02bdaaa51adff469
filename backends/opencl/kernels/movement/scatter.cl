// ScatterElements and ScatterND, for elements of the type ELEMENT. COMBINED is what an update `b` makes of an element
// `a`. Each element of the result belongs to one item, which applies its updates in their order: so there is no race
// however the indices repeat, and sums come out the same on every run.
#include "indices.cl"

// Copies the data unless the result has taken its memory, and notes which block of it each block of updates goes to.
// Null data stands for zeros.
kernel void scatter_prepare(global const ELEMENT* data, global ELEMENT* result, global int* targets, int count,
                            int blocks, int length, INDICES_PARAMETERS, BLOCKS_PARAMETERS) {
  const Run run = own_run(count);
  if (run.row == 0 && data != result) {
    const WIDE(ELEMENT) elements = data ? LOAD(ELEMENT, data + run.column, run.count) : (WIDE(ELEMENT))0;
    STORE(ELEMENT, elements, result + run.column, run.count);
  }
  const Indices indices = INDICES_ARGUMENTS;
  if (get_global_id(0) < blocks) {
    targets[get_global_id(0)] = offset_of_block(get_global_id(0), &indices, BLOCKS_ARGUMENTS) / length;
  }
}

// The blocks of updates are [outer, steps, across], and only those of one line along the middle axis can meet. Each
// line has a power of two of `owners`, among which the targets are dealt out.
kernel void scatter(global const ELEMENT* updates, global const int* targets, global ELEMENT* result, int lines,
                    int steps, int across, int owners, int length) {
  const Run run = own_run(length);
  if (run.row >= lines * owners) return;
  const int line = run.row % lines;
  const int owner = run.row / lines;
  const int first = line / across * steps * across + line % across;
  for (int step = 0; step < steps; ++step) {
    const int block = first + step * across;
    const int target = targets[block];
    if ((target & (owners - 1)) != owner) continue;
    global ELEMENT* to = result + target * length + run.column;
    const WIDE(ELEMENT) a = LOAD(ELEMENT, to, run.count);
    const WIDE(ELEMENT) b = LOAD(ELEMENT, updates + block * length + run.column, run.count);
    STORE(ELEMENT, COMBINED, to, run.count);
  }
}
