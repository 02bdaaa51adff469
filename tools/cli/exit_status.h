// The failures that have an exit status of their own.
#pragma once

#include "graphopt/ir/status.h"

namespace graphopt::cli {

template <typename... Parts>
absl::Status WrongUsage(const Parts&... parts) {
  return absl::AbortedError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status OutputsDiffer(const Parts&... parts) {
  return absl::DataLossError(absl::StrCat(parts...));
}

// Ends a command that has nothing left to do, as after --help.
inline absl::Status Finished() { return absl::CancelledError(); }

inline int ExitStatus(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
    case absl::StatusCode::kCancelled:
      return 0;
    case absl::StatusCode::kAborted:
      return 2;
    case absl::StatusCode::kDataLoss:
      return 3;
    case absl::StatusCode::kInternal:
      return 4;
    default:
      return 1;
  }
}

}  // namespace graphopt::cli
