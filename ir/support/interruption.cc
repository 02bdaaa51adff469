#include "ir/support/interruption.h"

#include <utility>

namespace graphopt {
namespace {

thread_local Interruption* innermost_interruption = nullptr;

}  // namespace

Interruption::Interruption() : outer_(std::exchange(innermost_interruption, this)) {}

Interruption::~Interruption() { innermost_interruption = outer_; }

absl::Status Interruption::Check() {
  Interruption* const innermost = innermost_interruption;
  return innermost && innermost->IsWanted() ? absl::CancelledError("interrupted") : absl::OkStatus();
}

}  // namespace graphopt
