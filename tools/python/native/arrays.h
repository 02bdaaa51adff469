// Between NumPy's arrays and tensors, and between Python's values and attributes.
#pragma once

#include <vector>

#include "graphopt/ir/attribute.h"
#include "tools/python/native/call.h"

namespace graphopt::python {

// Call it once, before the others.
void ImportNumPy();

// Shares the array's memory if that is in row-major order. `held` gets what must outlive the tensor.
Tensor BorrowTensor(nb::handle array, std::vector<nb::object>& held);
Tensor CopyTensor(nb::handle array);
// What a caller gives for an input of type `declared`: an array, numbers, a list of arrays, or None.
Datum BorrowDatum(nb::handle value, const Type& declared, std::vector<nb::object>& held);

// It shares the tensor's memory, and cannot be written to.
nb::object ViewOf(const Tensor& tensor);
// What nothing else has, and the caller may write to. The run must be the only holder of a result that is a tensor.
nb::object ResultOf(Datum datum);

// None for an undefined one.
nb::object ToNumPy(DType dtype);
DType DTypeFromPython(nb::handle dtype);
// A tuple of numbers, names and None; or None if the rank is unknown.
nb::object ShapeOf(const Type& type);

// Of an int, a float, a str, a list of one of them, an array, or what ToPython has given.
Attribute::Value AttributeOf(nb::handle value);
Attributes AttributesOf(nb::handle dict);
nb::object ToPython(const Attribute::Value& value);

}  // namespace graphopt::python
