// How failures travel: as an absl::Status, whose code is kInternal only for a mistake of ours.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace graphopt {

// The input breaks a rule of ONNX, of an op or of this library.
template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// The input is valid, but this build cannot handle it.
template <typename... Parts>
absl::Status Unsupported(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

// The same failure, with "`context`: " before its message.
absl::Status WithContext(std::string_view context, const absl::Status& status);

// `text` in double quotes, with quotes, backslashes and control characters escaped. Every name from a user's file goes
// through this on its way into a message.
std::string Quoted(std::string_view text);

}  // namespace graphopt
