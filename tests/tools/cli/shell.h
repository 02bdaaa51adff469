// Runs the real graph-opt, as a user would.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tests/testing/testing.h"

namespace graphopt::testing {

struct Outcome {
  int status = 0;
  std::string out;
  std::string error;
};

// A command, its exit status, and text that it must print: to standard output if it succeeds, else in the last line of
// standard error. Runs of spaces count as one. Text after a '!' must not be printed.
struct Expectation {
  std::string arguments;
  int status = 0;
  std::vector<std::string> parts;
};

// An empty folder to work in, with an empty environment.
class Shell {
 public:
  std::filesystem::path operator/(const std::string& name) const { return folder_ / name; }
  bool Has(const std::string& name) const { return std::filesystem::exists(folder_ / name); }
  std::string Read(const std::string& name) const;
  void Write(const std::string& name, std::string_view bytes) const;
  // From text, as for Parse.
  void WriteModel(const std::string& name, std::string_view text, int opset = 18) const;

  // The arguments are in the syntax of sh.
  Outcome Run(const std::string& arguments) const;
  // In order, so that one may use the files of another.
  void Check(const std::vector<Expectation>& expectations) const;

 private:
  TemporaryFolder folder_;
};

}  // namespace graphopt::testing
