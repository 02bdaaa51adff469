// The part of a row that one item takes. See loops.h.

typedef struct {
  int row;
  int begin;
  int end;
} Span;

// Of rows that have `length` elements each. Its row may lie past the last one.
Span own_span(int length, int span) {
  const int spans = (length + span - 1) / span;
  const int item = get_global_id(0);
  const int begin = item % spans * span;
  const Span own = {item / spans, begin, min(begin + span, length)};
  return own;
}
