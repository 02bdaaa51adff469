// What nearly every test needs.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <filesystem>
#include <string>
#include <string_view>

#include "graphopt/ir/model.h"

namespace graphopt::testing {

// These fail the test with the status's message.
void RequireOk(const absl::Status& status);
template <typename T>
T ValueOf(absl::StatusOr<T> result) {
  RequireOk(result.status());
  return *std::move(result);
}
// Checks that `status` is a failure whose message holds `part`.
void CheckFails(const absl::Status& status, std::string_view part);

// A graph in ONNX's text syntax, such as "g (float[2] x) => (float[2] y) { y = Relu(x) }", or a whole model. The domain
// "test" is imported too.
absl::StatusOr<Model> TryParse(std::string_view text, int opset = kLatestOpset);
Model Parse(std::string_view text, int opset = kLatestOpset);

// The ops of the graph in order, without constants, such as "Conv Relu".
std::string OpNames(const Graph& graph);

std::filesystem::path SourceRoot();
// Skips the test if ONNX's backend tests are not installed.
std::filesystem::path OnnxTestData();

// An empty folder that goes away with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace graphopt::testing
