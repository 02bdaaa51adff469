// Reads a window of `from`, in `rank` loops, into the whole of `to`. T is as wide as an element.
#include "span.cl"

kernel void copy_window(global const T* restrict from, global T* restrict to, global const int* restrict counts,
                        global const int* restrict strides, int rank, int offset, int rows, int span) {
  const int length = counts[rank - 1];
  const Span own = own_span(length, span);
  if (own.row >= rows) return;
  for (int loop = rank - 2, rest = own.row; loop >= 0; rest /= counts[loop--]) {
    offset += rest % counts[loop] * strides[loop];
  }
  const int step = strides[rank - 1];
  from += offset;
  to += own.row * length;
  for (int i = own.begin; i < own.end; ++i) to[i] = from[i * step];
}
