// Rules and passes that are written in Python. They borrow their objects, which the caller keeps alive, and run only
// within a Call.
#pragma once

#include <functional>

#include "graphopt/lowering/plugin.h"
#include "tools/python/native/call.h"

namespace graphopt::python {

// What adds `rules`, which are Variant objects, and `passes`, which are Pass objects. It needs no lock.
std::function<absl::Status(Extensions&)> ExtensionsOf(nb::handle rules, nb::handle passes);

}  // namespace graphopt::python
