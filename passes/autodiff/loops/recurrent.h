// Recurrent layers are differentiated as the loops that they are.
#pragma once

#include "graphopt/ir/builder.h"

namespace graphopt::autodiff {

// The results of an RNN, a GRU or an LSTM, from a Scan for each direction.
absl::StatusOr<Values> RecurrenceAsScans(const Node& node, Builder& builder);

}  // namespace graphopt::autodiff
