// What a model may ask for. A file of a few bytes can describe any amount of work, so more than this is refused with a
// message. Real models stay far below the defaults.
#pragma once

#include <cstdint>
#include <optional>

namespace graphopt {

struct ModelLimits {
  // No setting goes beyond these.
  static constexpr int64_t kMostNesting = 200;
  static constexpr int64_t kMostRank = 4096;

  // These three hold when a model is loaded.

  // Of bodies within bodies.
  int64_t max_nesting = 32;
  int64_t max_rank = 64;
  // What inlining the model's own functions may add. Each KiB of a node's attributes counts as a further node.
  int64_t max_inlined_nodes = 1'000'000;

  // These two limits hold when a model is compiled.

  // The bytes of one tensor, and of all that a plan has live at once. By default the machine's memory.
  std::optional<int64_t> max_memory;
  // Of a Loop that is known to make all of its trips, times those of such loops around it.
  int64_t max_trips = 1'000'000'000;
};

}  // namespace graphopt
