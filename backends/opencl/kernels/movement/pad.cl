// Pad of any rank. T is as wide as an element.
#include "span.cl"

// As ops::Pad::Mode.
enum { kConstant, kReflect, kEdge, kWrap };

// Which of `size` elements stands at `position`; -1 for the fill value.
int source_of(int position, int size, int mode) {
  if (position >= 0 && position < size) return position;
  if (mode == kConstant) return -1;
  if (mode == kEdge || size == 1) return clamp(position, 0, size - 1);
  const int period = mode == kWrap ? size : 2 * size - 2;
  const int phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

// The tables go by the axes of `to` in memory. `offset` and `sizes` give what is left of `from` after cropping.
kernel void pad(global const T* restrict from, global const T* restrict fill, global T* restrict to,
                global const int* restrict counts, global const int* restrict begins, global const int* restrict sizes,
                global const int* restrict strides, int rank, int mode, int offset, int rows, int span) {
  const int last = rank - 1;
  const Span own = own_span(counts[last], span);
  if (own.row >= rows) return;
  bool is_filled = false;
  for (int axis = last - 1, rest = own.row; axis >= 0; rest /= counts[axis--]) {
    const int source = source_of(rest % counts[axis] - begins[axis], sizes[axis], mode);
    is_filled |= source < 0;
    offset += max(source, 0) * strides[axis];
  }
  const T value = fill ? *fill : 0;
  const int begin = begins[last], size = sizes[last], step = strides[last];
  to += own.row * counts[last];
  for (int i = own.begin; i < own.end; ++i) {
    const int source = source_of(i - begin, size, mode);
    to[i] = is_filled || source < 0 ? value : from[offset + source * step];
  }
}
