#include "graphopt/ir/status.h"

#include "absl/strings/escaping.h"

namespace graphopt {

absl::Status WithContext(std::string_view context, const absl::Status& status) {
  return status.ok() ? status : absl::Status(status.code(), absl::StrCat(context, ": ", status.message()));
}

std::string Quoted(std::string_view text) { return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\""); }

}  // namespace graphopt
