// Puts the notes of values back into the graphs of a model that has been written.
#pragma once

#include <deque>

#include "ir/onnx/notes.h"

namespace graphopt {

struct WrittenGraph {
  const Graph* graph;
  onnx::GraphProto* proto;
  GraphNotes notes;
};

struct ValueWriter {
  // The values that have been written.
  const HashMap<const Value*, std::string>& names;
  // Writes one more initializer, under the `wanted` name if that is free, and returns its name.
  absl::FunctionRef<std::string(const Graph& graph, const std::string& wanted, const Tensor& tensor)> add;
};

// Declares the values that have notes. An annotation of quantization stays while its tensor does, and brings back its
// scale and zero point, which no node needs to read.
void RestoreValueNotes(const std::deque<WrittenGraph>& graphs, const ValueWriter& writer);

}  // namespace graphopt
