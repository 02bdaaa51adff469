// How older opsets say what a newer one says in one node, for the ops that have no decomposition to do that.
#pragma once

#include "graphopt/ir/builder.h"

namespace graphopt {

// The results of `node`, built without a feature that `opset` lacks; other such features may be left. Empty, with
// nothing added, if no such form is known.
Values BuildOlderForm(const Node& node, int opset, Builder& b);

// Whether `node` is a Split without sizes whose parts are not proven to be equal.
bool MaySplitUnevenly(const Node& node);

}  // namespace graphopt
