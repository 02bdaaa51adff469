// Copies a run of `length` elements in each row. T is as wide as an element.
#include "span.cl"

kernel void copy_runs(global const T* restrict from, int from_offset, int from_pitch, global T* restrict to,
                      int to_offset, int to_pitch, int rows, int length, int span) {
  const Span own = own_span(length, span);
  if (own.row >= rows) return;
  from += own.row * from_pitch + from_offset;
  to += own.row * to_pitch + to_offset;
  for (int i = own.begin; i < own.end; ++i) to[i] = from[i];
}
