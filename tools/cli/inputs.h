// The inputs that a command runs a model on: the user's files, or seeded values.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graphopt/ir/limits.h"
#include "graphopt/ir/model.h"
#include "tools/cli/arguments.h"

namespace graphopt::cli {

// One datum for each input of a model.
using Inputs = std::vector<Datum>;

struct InputOptions {
  // NAME=FILE.
  std::vector<std::string> files;
  std::string folder;
  // NAME:1,3,224,224.
  std::vector<std::string> shapes;
  std::optional<int64_t> seed;

  FlagGroup Flags();
};

// Hands `use` the user's inputs, or else made-up ones of different sizes until it has accepted `wanted` sets or there
// are no more. It rejects a set with kInvalidArgument, which is the result only if it rejects them all.
absl::Status WithInputs(const Model& model, const InputOptions& options, const ModelLimits& limits, int wanted,
                        absl::FunctionRef<absl::Status(const Inputs&)> use);

// By input name, from the likes of "image:batch,3,?,224". The name may be left out if only one input has no default.
absl::StatusOr<std::map<std::string, Dims>> ParseShapes(const Model& model, const std::vector<std::string>& texts);

// Such as `"ids" int64[1,64], "mask" int64[1,64]`, without those that have a default.
std::string DescribeInputs(const Model& model, const Inputs& inputs);

}  // namespace graphopt::cli
