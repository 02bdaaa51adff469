// TEAM items work through one line of numbers together. A team of more than one is a whole work-group.
#include "lanes.cl"

// A sum and a maximum go through the same tree.
#define T float2
#define COMBINE(a, b) (float2)((a).x + (b).x, fmax((a).y, (b).y))
#include "group.cl"

static int own_line(void) { return TEAM > 1 ? own_group(0) : get_global_id(0); }
static int own_member(void) { return TEAM > 1 ? get_local_id(0) : 0; }

// Whether the item only fills its group. No member of a larger team does, so all of them reach each barrier.
static bool is_spare(int lines) { return TEAM == 1 && get_global_id(0) >= lines; }

// Over this member's share of a line, `count` elements from `i` on at a time.
#define FOR_EACH_RUN(i, count, length) \
  for (int i = own_member() * LANES, count; (count = min(LANES, (length) - i)) > 0; i += TEAM * LANES)

// With zeros in the others.
static Floats first_lanes(Floats x, int count) { return LANE_NUMBERS < count ? x : 0; }

#if LANES == 16
#define TO_FOUR_LANES(f, x) f(f(x.s0123, x.s4567), f(x.s89ab, x.scdef))
#elif LANES == 8
#define TO_FOUR_LANES(f, x) f(x.lo, x.hi)
#else
#define TO_FOUR_LANES(f, x) x
#endif
#define PLUS(a, b) ((a) + (b))

static float sum_of_lanes(Floats x) {
  const float4 four = TO_FOUR_LANES(PLUS, x);
  return (four.x + four.y) + (four.z + four.w);
}

static float max_of_lanes(Floats x) {
  const float4 four = TO_FOUR_LANES(fmax, x);
  return fmax(fmax(four.x, four.y), fmax(four.z, four.w));
}

// All members must call these, and all get the result. `tree` has TEAM elements.
#if TEAM == 1
#define TEAM_SUM(value, tree) (value)
#define TEAM_MAX(value, tree) (value)
#elif defined(HAS_SUB_GROUPS)
// `own` is the result of this item's sub-group.
static float2 combine_sub_groups(float own, local float2* tree) {
  if (get_sub_group_local_id() == 0) tree[get_sub_group_id()] = (float2)(own);
  barrier(CLK_LOCAL_MEM_FENCE);
  float2 all = tree[0];
  for (int i = 1; i < get_num_sub_groups(); ++i) all = COMBINE(all, tree[i]);
  barrier(CLK_LOCAL_MEM_FENCE);
  return all;
}
#define TEAM_SUM(value, tree) combine_sub_groups(sub_group_reduce_add(value), tree).x
#define TEAM_MAX(value, tree) combine_sub_groups(sub_group_reduce_max(value), tree).y
#else
#define TEAM_SUM(value, tree) combine_lanes((float2)(value), tree, own_member(), TEAM, 1).x
#define TEAM_MAX(value, tree) combine_lanes((float2)(value), tree, own_member(), TEAM, 1).y
#endif
