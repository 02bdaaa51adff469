#include "tools/cli/output/console.h"

#include <utility>

namespace graphopt::cli {
namespace {

thread_local Console* innermost_console = nullptr;

struct Transcript final : Console {
  void Write(std::string_view lines) override { text += lines; }

  std::string text;
};

}  // namespace

Console::Console() : outer_(std::exchange(innermost_console, this)) {}

Console::~Console() { innermost_console = outer_; }

Console* Console::Innermost() { return innermost_console; }

std::string Captured(absl::FunctionRef<void()> print) {
  Transcript transcript;
  print();
  return transcript.text;
}

}  // namespace graphopt::cli
