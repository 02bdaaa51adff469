// Vectors of LANES neighbouring elements, where LANES is 4, 8 or 16.

#define LANES_PASTE(a, b) a##b
#define LANES_JOIN(a, b) LANES_PASTE(a, b)
#define WIDE(name) LANES_JOIN(name, LANES)
#define CONVERT(type, x) WIDE(convert_##type)(x)
#define REINTERPRET(type, x) WIDE(as_##type)(x)

typedef WIDE(float) Floats;
// Also the result of a comparison, which is -1 in the lanes where it holds.
typedef WIDE(int) Ints;
typedef WIDE(uint) Uints;

#if LANES == 16
#define LANE_NUMBERS ((Ints)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))
#elif LANES == 8
#define LANE_NUMBERS ((Ints)(0, 1, 2, 3, 4, 5, 6, 7))
#else
#define LANE_NUMBERS ((Ints)(0, 1, 2, 3))
#endif

// Makes one masked instruction of a loop over the lanes, on the CPUs that have such vectors. Unrolled, the loop would
// pass each element through the stack.
#if LANES == 16
#define AS_ONE_VECTOR _Pragma("clang loop unroll(disable) vectorize_width(16)")
#elif LANES == 8
#define AS_ONE_VECTOR _Pragma("clang loop unroll(disable) vectorize_width(8)")
#else
#define AS_ONE_VECTOR
#endif

// These touch only `count` elements, from 1 to LANES. A load fills the other lanes with copies of the last.
#define DEFINE_ACCESS(type)                                                              \
  static WIDE(type) load_##type(global const type* from, int count) {                    \
    if (count == LANES) return WIDE(vload)(0, from);                                     \
    if (count == 1) return (WIDE(type))(*from);                                          \
    type lanes[LANES];                                                                   \
    const type last = from[count - 1];                                                   \
    AS_ONE_VECTOR for (int i = 0; i < LANES; ++i) lanes[i] = i < count ? from[i] : last; \
    return WIDE(vload)(0, lanes);                                                        \
  }                                                                                      \
  static void store_##type(WIDE(type) x, global type* to, int count) {                   \
    if (count == LANES) {                                                                \
      WIDE(vstore)(x, 0, to);                                                            \
    } else {                                                                             \
      type lanes[LANES];                                                                 \
      WIDE(vstore)(x, 0, lanes);                                                         \
      AS_ONE_VECTOR for (int i = 0; i < LANES; ++i) {                                    \
        if (i < count) to[i] = lanes[i];                                                 \
      }                                                                                  \
    }                                                                                    \
  }
DEFINE_ACCESS(float)
DEFINE_ACCESS(int)
DEFINE_ACCESS(uchar)
DEFINE_ACCESS(ushort)
DEFINE_ACCESS(uint)
DEFINE_ACCESS(ulong)
#define LOAD(type, from, count) LANES_JOIN(load_, type)(from, count)
#define STORE(type, x, to, count) LANES_JOIN(store_, type)(x, to, count)

// The elements of a matrix that one item takes. Neighbouring items take neighbouring runs.
typedef struct {
  // Past the last for the items that only fill their group.
  int row;
  int column;
  int count;
  // Of the first, in the whole matrix.
  int position;
} Run;

static Run own_run(int length) {
  const uint runs = (length - 1) / LANES + 1;
  const uint item = get_global_id(0);
  Run run;
  run.row = item / runs;
  run.column = (item - run.row * runs) * LANES;
  run.count = min(LANES, length - run.column);
  run.position = (uint)run.row * length + run.column;
  return run;
}

// Reads `number` as coordinates along `rank` axes, innermost first, and gives the offset of that place.
static int offset_of(int number, int rank, global const int* sizes, global const int* strides) {
  int offset = 0;
  for (int axis = 0; axis < rank; ++axis) {
    offset += number % sizes[axis] * strides[axis];
    number /= sizes[axis];
  }
  return offset;
}
