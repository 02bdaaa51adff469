// What the rules for the two kinds of rotary position embedding share.
#pragma once

#include "graphopt/ir/ops/attention.h"
#include "graphopt/passes/rule.h"

namespace graphopt {

// A table with `half` angles along its last axis, from one that holds each twice. `halve` gives that of a value where
// it sees them doubled, and else null; it is tried on the table and on what that is made from.
Value* HalfOfTable(Value* table, int64_t half, Value* (*halve)(Value*, Builder&), Builder& b, int distance = 0);

// `op` on the heads `x`, in place of `root`. The tables have an angle for each pair, and may be null.
Rewrite BuildRotation(const ops::RotaryEmbedding& op, const Node& root, Value* x, Value* cosines, Value* sines,
                      Builder& b);

}  // namespace graphopt
