// A Concat of two images, the shuffle of its channels and the Split after that, as one pass over memory.
#pragma once

#include "graphopt/passes/rule.h"

namespace graphopt::onednn {

// The channels of two images of one shape in turn, cut into results.
struct ChannelShuffle {
  static constexpr OpInfo kInfo{"ChannelShuffle", 2, 0, "graphopt"};
  // The channels of each result, all even.
  Sizes parts;

  void Fields(FieldVisitor& f) { f("parts", parts); }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

Rules ChannelShuffleRules();

}  // namespace graphopt::onednn
