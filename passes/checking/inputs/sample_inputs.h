// Seeded inputs for a model that comes without any.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graphopt/ir/model.h"

namespace graphopt {

struct SampleOptions {
  uint64_t seed = 0;
  // The size of a dynamic first axis, and of any other dynamic axis. One symbol keeps the size that it got first.
  int64_t batch_size = 1;
  int64_t other_size = 64;
  // What each of those other axes adds to the size of the one before, so that mixing them up shows.
  int64_t size_step = 0;
  // Integers whose purpose is unknown lie between 0 and this, which is safest at 1.
  int64_t largest_integer = 1;
  // By input name: sizes to use as they are.
  std::map<std::string, Sizes> sizes;
};

// One datum for each input: its default if it has one, else floats of unit scale, indices over the whole of the tables
// that they are looked up in, divisors that are not 0, and for an input that is called a mask, ones and then padding.
absl::StatusOr<std::vector<Datum>> SampleInputs(const Model& model, const SampleOptions& options = {});

}  // namespace graphopt
