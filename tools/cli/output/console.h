// For a program that runs commands in its own process, and takes what they would print.
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "tools/cli/output/json.h"

namespace graphopt::cli {

// While one lives, it takes the place of the terminal for its thread. They nest.
class Console {
 public:
  Console();
  virtual ~Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;

  // Null if there is none.
  static Console* Innermost();

  // Whole lines, made Printable.
  virtual void Write(std::string_view lines) = 0;
  virtual void Warn(std::string_view /*text*/) {}
  // What a command has to say in the end, in both of its forms.
  virtual void Report(const Json& /*json*/, const std::string& /*text*/) {}

 private:
  Console* outer_;
};

// What `print` prints.
std::string Captured(absl::FunctionRef<void()> print);

}  // namespace graphopt::cli
