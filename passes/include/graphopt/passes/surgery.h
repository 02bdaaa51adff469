// Changes that a user asks for by name, because they alter a model's interface, its opset or its precision. A failure
// leaves the model as it was.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graphopt/ir/model.h"
#include "graphopt/passes/runner.h"

namespace graphopt {

// Gives inputs, by name, new dims of the same rank: a number pins one, and a symbol or Dim::Unknown() makes it dynamic.
// Other inputs follow where they have the name of a dim that is pinned. For a first axis that is freed, the nodes that
// hold its old size are rewritten. Fails if a node cannot take the new dims, if another dim that was static turns out
// to work at no other size, or if the samples along a freed first axis would mix. With `compile`, a rewritten model is
// also run on several samples, each of which must get what it got alone.
absl::Status SetInputShapes(Model& model, const std::map<std::string, Dims>& shapes,
                            const ModelCompiler& compile = nullptr);

// Promises that input dims of one name are always equal. Without it, a name that came from a file or from
// SetInputShapes is only a label.
absl::Status TrustDimNames(Model& model);

// Keeps only what computes the values named `outputs`, or the present outputs if there are none. The values named
// `inputs` become the last inputs; any other input stays only if it is still read.
absl::Status ExtractSubgraph(Model& model, const std::vector<std::string>& inputs,
                             const std::vector<std::string>& outputs);

// Removes these outputs and what only they need. The inputs stay.
absl::Status DropOutputs(Model& model, const std::vector<std::string>& names);

// Turns inputs that have a default into constants: those in `names`, or all if there are none.
absl::Status FreezeInputs(Model& model, const std::vector<std::string>& names = {});

// Gives inputs and outputs, by name, other element types. The model computes as before, between new Casts.
absl::Status SetElementTypes(Model& model, const std::map<std::string, DType>& inputs,
                             const std::map<std::string, DType>& outputs);

// Sets the model's opset, and rebuilds from other ops each node that it cannot express. Fails with kUnimplemented, and
// names the nodes, where that cannot be done. Call it before optimizing, so that rewrites use the ops of the new opset.
absl::Status SetOpset(Model& model, int opset);

struct Float16Options {
  // Ops, such as "Softmax", and names of nodes that stay float32 with their weights. A node that rewrites have made
  // also goes by the names of those that it stands for. A name that matches nothing is an error.
  std::vector<std::string> keep_float32;
  // Whether the float32 tensors among the model's inputs and outputs become float16 too.
  bool float16_io = false;
};

// Stores float32 weights and computes float32 nodes in float16, but for what float16 does not suit, such as statistics,
// positions and masks. Call it after optimizing, so that weights are rounded only once.
absl::Status ConvertToFloat16(Model& model, const Float16Options& options = {});

// Makes every float16 and bfloat16 tensor float32, inputs and outputs too. An unknown op and a BitCast keep theirs,
// between Casts. Call it before optimizing, which removes the Casts that are left with nothing to do.
absl::Status ConvertToFloat32(Model& model);

}  // namespace graphopt
