// ArgMax, or ArgMin for a `sign` of -1, along the middle axis of [outer, count, inner]. A NaN is the extreme.

typedef struct {
  int rank;
  int position;
} Candidate;

// It goes by the bits, since some devices take denormal floats for zeros.
int rank_of(float x, int sign) { return isnan(x) ? INT_MAX : (as_int(x) < 0 ? -sign : sign) * (as_int(x) & INT_MAX); }

// Of equal ones, that with the lower position.
Candidate better(Candidate a, Candidate b) {
  if (a.rank == b.rank ? a.position < b.position : a.rank > b.rank) return a;
  return b;
}

#define T Candidate
#define COMBINE(a, b) better(a, b)
#include "group.cl"

// `lanes` neighbouring items share each result. Positions count from the end if `takes_last`.
kernel void arg_extreme(global const float* restrict from, global long* restrict to, int results, int count, int inner,
                        int sign, int takes_last, int lanes, local Candidate* tree) {
  const int lane = get_local_id(0) % lanes, result = get_global_id(0) / lanes;
  Candidate best = {INT_MIN, count};
  for (int position = lane; result < results && position < count; position += lanes) {
    const int index = takes_last ? count - 1 - position : position;
    const Candidate next = {rank_of(from[(result / inner * count + index) * inner + result % inner], sign), position};
    best = better(best, next);
  }
  best = combine_lanes(best, tree, lane, lanes, 1);
  if (result < results && lane == 0) to[result] = takes_last ? count - 1 - best.position : best.position;
}
