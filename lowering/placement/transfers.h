// For a backend with a Device: which nodes run there, and the transfers between it and the host.
#pragma once

#include "graphopt/lowering/backend.h"

namespace graphopt {

// The same tensor, in the same layout, in the device's memory.
struct ToDevice {
  static constexpr OpInfo kInfo{"ToDevice", 1, 0, "graphopt"};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// The reverse.
struct ToHost {
  static constexpr OpInfo kInfo{"ToHost", 1, 0, "graphopt"};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// For either of the two.
Kernel TransferKernel(const Node& node, const Device& device);

// The row-major elements of a constant, in whatever layout it is read; null for any other value.
const Tensor* ConstantOf(const Value* value);

// Whether a value needs no transfer at run time: a constant, in any layout, or an empty tensor.
bool IsEverywhere(const Value* value);

// Whether running `node` on the interpreter is what CompileOptions::allow_fallback forbids.
bool CountsAsFallback(const Node& node);

// The failure for such `nodes`, which are listed with their reasons.
absl::Status FallbackRefusal(const Backend& backend, std::string_view nodes);

// Inputs and outputs are on the host, but for the last `num_variables` of each. Afterwards the operands of each node
// are all on one side, and it runs there; on the device if they are everywhere.
//
// What the backend supports runs on the device. Beside nodes that do not, one that only moves data or computes shapes
// runs wherever that makes for the fewest transfers.
Pass PlaceTransfersPass(const Backend& backend, int num_variables, bool allow_fallback);

}  // namespace graphopt
