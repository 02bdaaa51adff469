// The symbols that dims are made of.
#pragma once

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "graphopt/ir/type.h"

namespace graphopt {

// The size of an axis of a model's input. Its label is what the file calls it, and proves nothing: exporters give one
// name to sizes that differ.
Dim InputSymbol(std::string label, int input, int axis);

// `type` as that of input `input`, whose dims say nothing about any other. A named dim, an expression too, leaves its
// spelling as the label.
Type WithOwnSymbols(Type type, int input);

// Whether `dim` is one symbol, with or without a name.
bool IsSymbol(const Dim& dim);

// The symbols in `dim`, at any depth, each once.
Dims SymbolsOf(const Dim& dim);

// The minima, maxima and broadcasts in `dim`, at any depth, each as the list of its arguments.
std::vector<Dims> ChoicesIn(const Dim& dim);

// A size that `dim` may well have, and at least 1, for choices that only concern speed.
int64_t TypicalSize(const Dim& dim);

// Another symbol, spelled like `symbol`, that is known to be at least 1.
Dim AsPositive(const Dim& symbol);

// The symbol on that axis of that input as it was before AsPositive, and before another input's took its place.
Dim WithNothingLearnt(const Dim& symbol, int input, int axis);

// `dim` with each symbol, quotient, minimum, maximum or broadcast for which `replacement` has an answer replaced.
Dim Substitute(const Dim& dim, absl::FunctionRef<std::optional<Dim>(const Dim&)> replacement);

// Whether `dim` is provably 0 whenever `size`, which is not negative, is.
bool VanishesWith(const Dim& dim, const Dim& size);

}  // namespace graphopt
