// A Gather from a table that a product has packed, so that the table is held only once.
#pragma once

#include "backends/onednn/kernels.h"

namespace graphopt::onednn {

absl::Status GathersFromTiedTable(const Node& node);

}  // namespace graphopt::onednn
