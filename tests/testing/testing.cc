#include "tests/testing/testing.h"

#include <cstdlib>
#include <fstream>

#include "absl/strings/ascii.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/ir/ops/core.h"

namespace graphopt::testing {
namespace {

namespace fs = std::filesystem;

// CMake writes the file beside the test programs.
fs::path ConfiguredPath(int line_number) {
  std::ifstream file(fs::read_symlink("/proc/self/exe").replace_filename("test_paths.txt"));
  std::string line;
  for (int i = 0; i <= line_number; ++i) std::getline(file, line);
  return line;
}

}  // namespace

void RequireOk(const absl::Status& status) {
  INFO(std::string(status.message()));
  REQUIRE(status.ok());
}

void CheckFails(const absl::Status& status, std::string_view part) {
  INFO("expected: " << part << "\ngot: " << std::string(status.message()));
  CHECK_FALSE(status.ok());
  CHECK(status.message().find(part) != std::string_view::npos);
}

absl::StatusOr<Model> TryParse(std::string_view text, int opset) {
  if (absl::StripLeadingAsciiWhitespace(text).starts_with("<")) return ModelFromText(text);
  return ModelFromText(absl::StrCat(R"(<ir_version: 10, opset_import: ["": )", opset, R"(, "test": 1]> )", text));
}

Model Parse(std::string_view text, int opset) { return ValueOf(TryParse(text, opset)); }

std::string OpNames(const Graph& graph) {
  std::string names;
  for (const Node& node : graph.nodes()) {
    if (!node.Is<ops::Constant>()) absl::StrAppend(&names, names.empty() ? "" : " ", node.op().name());
  }
  return names;
}

fs::path SourceRoot() { return ConfiguredPath(0); }

fs::path OnnxTestData() {
  const fs::path data = ConfiguredPath(1);
  if (!fs::exists(data)) SKIP("build the target onnx_suite to run ONNX's backend tests");
  return data;
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = fs::temp_directory_path() / "graph-opt-test-XXXXXX";
  REQUIRE(mkdtemp(pattern.data()) != nullptr);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace graphopt::testing
