// The inputs that a command runs a model on: the user's files, or seeded values.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graphopt/ir/limits.h"
#include "graphopt/ir/model.h"
#include "passes/checking/inputs/samples.h"
#include "passes/checking/verification.h"
#include "tools/cli/flags/arguments.h"

namespace graphopt::cli {

struct InputOptions {
  // NAME=FILE.
  std::vector<std::string> files;
  std::string folder;
  // By name; no flag sets it.
  std::map<std::string, Datum> data;
  // NAME:1,3,224,224.
  std::vector<std::string> shapes;
  std::optional<int64_t> seed;
  // For the quantizer, each like `data`; no flag sets them.
  std::vector<std::map<std::string, Datum>> batches;

  FlagGroup Flags();
};

// Nothing if the options give none.
absl::StatusOr<std::optional<Inputs>> ReadInputs(const Model& model, const InputOptions& options);
absl::StatusOr<SampleOptions> SampleOptionsFor(const Model& model, const InputOptions& options);

// Hands `use` the user's inputs, or else made-up ones of different sizes until it accepts a set. It rejects one with
// kInvalidArgument, which is the result only if it rejects them all.
absl::Status WithInputs(const Model& model, const InputOptions& options, const ModelLimits& limits,
                        absl::FunctionRef<absl::Status(const Inputs&)> use);

// By input name, from the likes of "image:batch,3,?,224". The name may be left out if only one input has no default.
absl::StatusOr<std::map<std::string, Dims>> ParseShapes(const Model& model, const std::vector<std::string>& texts);

// What the flags say about the inputs on which `model` is compared with another.
absl::StatusOr<VerifyOptions> VerifyOptionsFor(const Model& model, const InputOptions& options,
                                               const ModelLimits& limits);

}  // namespace graphopt::cli
