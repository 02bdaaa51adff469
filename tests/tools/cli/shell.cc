#include "tests/tools/cli/shell.h"

#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "graphopt/ir/onnx.h"
#include "ir/support/files.h"

namespace graphopt::testing {
namespace {

std::string ShellWord(const std::filesystem::path& path) {
  return absl::StrCat("'", absl::StrReplaceAll(path.string(), {{"'", R"('\'')"}}), "'");
}

std::string Squeezed(std::string text) {
  text.erase(std::ranges::unique(text, [](char a, char b) { return a == ' ' && b == ' '; }).begin(), text.end());
  return text;
}

}  // namespace

std::string Shell::Read(const std::string& name) const { return std::string(ValueOf(ReadFile(folder_ / name)).view); }

void Shell::Write(const std::string& name, std::string_view bytes) const {
  RequireOk(WriteFile(folder_ / name, bytes));
}

void Shell::WriteModel(const std::string& name, std::string_view text, int opset) const {
  std::filesystem::create_directories((folder_ / name).parent_path());
  RequireOk(SaveModel(Parse(text, opset), folder_ / name));
}

Outcome Shell::Run(const std::string& arguments) const {
  const auto binary = std::filesystem::read_symlink("/proc/self/exe").replace_filename("graph-opt");
  const std::string command =
      absl::StrCat("cd ", ShellWord(folder_.path()), " && env -i ", ShellWord(binary), " >.out 2>.error ", arguments);
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
  return {WEXITSTATUS(status), Read(".out"), Read(".error")};
}

void Shell::Check(const std::vector<Expectation>& expectations) const {
  for (const auto& [arguments, status, parts] : expectations) {
    const Outcome outcome = Run(arguments);
    INFO("graph-opt " << arguments << "\n" << outcome.out << outcome.error);
    CHECK(outcome.status == status);
    CHECK(std::ranges::count(outcome.error, '\n') == (status == 0 ? 0 : 1));
    CHECK_FALSE(absl::StrContains(outcome.out + outcome.error, '\033'));
    const std::string text = Squeezed(status == 0 ? outcome.out : outcome.error);
    for (const std::string& part : parts) {
      INFO(part);
      CHECK((part.starts_with('!') ? !absl::StrContains(text, part.substr(1)) : absl::StrContains(text, part)));
    }
  }
}

}  // namespace graphopt::testing
