// Tells a refusal from a bug.
#pragma once

#include "absl/log/absl_check.h"
#include "absl/status/status.h"

namespace graphopt::fuzz {

// Whether `status` is OK. It aborts on kInternal and kUnknown, which mean a bug of ours and a stray exception.
inline bool Passes(const absl::Status& status) {
  ABSL_CHECK(!absl::IsInternal(status) && !absl::IsUnknown(status)) << status;
  return status.ok();
}

}  // namespace graphopt::fuzz
