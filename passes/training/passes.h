// The passes that make a step of training out of a loss and its gradients, for one process or for several ranks.
//
// Each rank holds a part of the batch, and all of the weights. Of the gradient of what all hold, each has a share, and
// the shares add up to the gradient of the whole batch.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "graphopt/ir/ranks.h"
#include "graphopt/passes/pass.h"

namespace graphopt {

// Scalar inputs that say which part of the batch a rank has: the number of its first sample, as an int64, and a float32
// that is 1, or 0 if there is no sample left for it and it computes another's in vain.
inline constexpr std::string_view kFirstSample = "graphopt.first_sample", kHasSamples = "graphopt.has_samples";

// Gives the first axes of these inputs one size, by which SplitBatchPass knows the samples, and adds the two above.
absl::Status MarkSamples(Graph& graph, const std::vector<int>& inputs);

// Before autodiff: makes each sum and mean over the samples one over all ranks, and gives each sample the Dropout that
// it has in the whole batch. `input` is one of the marked ones. Fails, naming the node, where samples meet in another
// way.
Pass SplitBatchPass(std::shared_ptr<Ranks> ranks, int input);

// After autodiff: normalizes by the moments of all ranks' samples.
Pass ShareBatchNormPass(std::shared_ptr<Ranks> ranks);

// These two change the gradients that the optimizers of a graph are given.

// Sums them over the ranks in buckets, each of which sets out as soon as it is computed.
Pass ReduceGradientsPass(std::shared_ptr<Ranks> ranks);
// Scales them down so that the norm of all together is at most `most`.
Pass ClipGradientsPass(float most);

}  // namespace graphopt
