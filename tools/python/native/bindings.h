// The parts of the module graphopt._native, whose types are in _native.pyi.
#pragma once

#include "tools/python/native/call.h"

namespace graphopt::python {

void BindGraphs(nb::module_& module);
void BindModel(nb::module_& module);
void BindRules(nb::module_& module);
void BindCommands(nb::module_& module);
void BindSession(nb::module_& module);
void BindTrainer(nb::module_& module);

}  // namespace graphopt::python
