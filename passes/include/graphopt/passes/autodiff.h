// Reverse-mode automatic differentiation. The order of steps is: LiftTrainable on the model as it was loaded, any
// simplification, AutodiffPass, and simplification again, which turns sums over broadcast axes into reductions.
#pragma once

#include <string>
#include <vector>

#include "graphopt/passes/pass.h"

namespace graphopt {

// The name of the output that is the loss: `name`, or the only output if that is empty. A value of that name that is no
// output yet becomes the last. Fails unless it is one float.
absl::StatusOr<std::string> ChooseLoss(Model& model, const std::string& name = "");

// An export for inference also has the program's scalars and masks among its initializers, or has its weights in
// Constant nodes.
enum class Exported : uint8_t { kForTraining, kForInference };

// Makes each trainable tensor an input with a default, which no rewrite folds or merges, and returns their names. They
// are by default every float initializer that the output `loss` has a derivative by, but for running statistics. Each
// of `names` is a shell pattern that picks among those, or the name of any float constant or input. A failure leaves
// the model as it was.
absl::StatusOr<std::vector<std::string>> LiftTrainable(Model& model, const std::string& loss,
                                                       const std::vector<std::string>& names = {},
                                                       Exported exported = Exported::kForTraining);

// Appends an output "<input>_grad" for each of `inputs`, in order: the gradient of the output `loss` by it. The pass
// is named "autodiff", and fails like AppendGradients.
Pass AutodiffPass(std::string loss, std::vector<std::string> inputs);

// Appends the nodes that compute the gradient of the sum of `loss` by each of `values`. Fails with kUnimplemented, and
// names the node, if one between them has no gradient.
//
// A node that is differentiated through its decomposition hands its uses to that, those as an output too. It stays in
// the graph as dead code, so no pointer goes stale.
absl::StatusOr<Values> AppendGradients(Graph& graph, Value* loss, const Values& values);

// Replaces the ops of gradients that ONNX lacks with ONNX's own, so that any runtime can run the model. Run it last:
// compiling the model then finds those ops again.
Pass SpellOutGradientsPass();

}  // namespace graphopt
