// Random small models, to compare a pipeline or a backend with the reference interpreter.
#pragma once

#include <cstdint>

#include "graphopt/ir/model.h"
#include "graphopt/ir/op_registry.h"

namespace graphopt::fuzz {

struct GeneratorOptions {
  int max_motifs = 12;
  // Whether to use an op that only OpsWithMystery() knows.
  bool mystery_op = true;
  // Whether inputs may have other element types than float32.
  bool any_dtype = true;
  // Whether static dims may be 0.
  bool empty_dims = true;
  int newest_opset = kLatestOpset;
};

// A model that can be exported. Its types are right, but at some sizes of its dynamic dims it may fail to run.
Model RandomModel(uint64_t seed, const GeneratorOptions& options = {});

// `model` with a few random changes to its dims, element types, constants, attributes, operands and outputs. From a
// model that a rule matches, this makes the near misses. Fails if the changes do not go together.
absl::StatusOr<Model> Mutate(const Model& model, uint64_t seed);

// `model` up to the first value at which it still `fails`, with all its inputs, so that they are drawn as before.
Model FirstFailingPart(const Model& model, absl::FunctionRef<bool(const Model&)> fails);

// A file that is read with these ops runs. Read with the built-in ones, it has opaque nodes.
const OpRegistry& OpsWithMystery();

}  // namespace graphopt::fuzz
