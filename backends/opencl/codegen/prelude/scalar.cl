// What the statements of scalar_code.h need.
#include "lanes.cl"

#define BITS(x) REINTERPRET(int, x)
#define OF_BITS(x) REINTERPRET(float, x)
#include "denormals.cl"

// PoCL's vector forms of these go wrong in a lane near 0 if another lane is large.
#define DEFINE_BY_LANE(function)                                   \
  static Floats function##_by_lane(Floats x) {                     \
    float lanes[LANES];                                            \
    WIDE(vstore)(x, 0, lanes);                                     \
    for (int i = 0; i < LANES; ++i) lanes[i] = function(lanes[i]); \
    return WIDE(vload)(0, lanes);                                  \
  }
DEFINE_BY_LANE(sin)
DEFINE_BY_LANE(cos)
DEFINE_BY_LANE(tan)
