#include "backends/opencl/codegen/sources.h"

#include <set>

#include "absl/log/absl_check.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace graphopt::opencl {
namespace {

// Each file is included once.
void AppendFile(std::string_view name, std::set<std::string_view>& included, std::string& source) {
  if (!included.insert(name).second) return;
  const std::string_view text = EmbeddedFile(name);
  ABSL_CHECK(!text.empty()) << "there is no file " << name;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    std::string_view other = line;
    if (absl::ConsumePrefix(&other, "#include \"") && absl::ConsumeSuffix(&other, "\"")) {
      AppendFile(other, included, source);
    } else {
      absl::StrAppend(&source, line, "\n");
    }
  }
}

}  // namespace

std::string Program::Source() const {
  std::string source = macros_;
  std::set<std::string_view> included;
  AppendFile(file_, included, source);
  return source;
}

}  // namespace graphopt::opencl
