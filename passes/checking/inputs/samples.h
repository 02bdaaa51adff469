// Searches for made-up inputs that a model runs on, and for the sizes at which rewrites tend to go wrong.
#pragma once

#include <string>
#include <vector>

#include "passes/checking/inputs/sample_sizes.h"

namespace graphopt {

// One datum for each input of a model.
using Inputs = std::vector<Datum>;

// Of two sets for one model.
bool AreSame(const Inputs& a, const Inputs& b);

// What a set of made-up inputs follows from.
struct Sample {
  SampleOptions options;
  LabelChoices choices;
};

absl::StatusOr<Inputs> MakeInputs(const Model& model, const Sample& sample, const InputSizes& sizes);

// Hands `use` made-up inputs of different sizes until it has accepted `wanted` sets or there are no more. It rejects a
// set with kInvalidArgument, which is the result only if it rejects them all.
absl::Status TryUsualSamples(const Model& model, const SampleOptions& options, int wanted,
                             absl::FunctionRef<absl::Status(const Sample&, const Inputs&)> use);

// The sizes of `sample`, changed so that dims are 1 or 0, or so that those of one label differ. The likeliest to show a
// fault come first. The sizes that the options give stay.
std::vector<InputSizes> EdgeSizes(const Model& model, const Sample& sample);

// The sizes of `sample` with each label in turn, and with all of them, at `size`.
std::vector<InputSizes> SizesWith(const Model& model, const Sample& sample, int64_t size);

// Fails if an input cannot be what it is given.
absl::Status CheckInputTypes(const Model& model, const Inputs& inputs);

// Such as `"ids" int64[1,64], "mask" int64[1,64]`, without those that have a default. Of many, those of one type are
// only counted.
std::string DescribeInputs(const Model& model, const Inputs& inputs);

}  // namespace graphopt
