// This backend's OpenCL C files, which are embedded in the library, and the programs made of them.
#pragma once

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace graphopt::opencl {

// The text of a file, by its name without the folder; empty if there is none of this name.
std::string_view EmbeddedFile(std::string_view name);

// Each distinct one is built once for a device, which takes long. So sizes are passed as arguments, and only what a
// compiler must know is defined here.
class Program {
 public:
  // Lines of the form `#include "name.cl"` in `file` stand for other files.
  explicit Program(std::string_view file) : file_(file) {}

  // `value` is one line.
  Program& Define(std::string_view name, const absl::AlphaNum& value) {
    absl::StrAppend(&macros_, "#define ", name, " ", value, "\n");
    return *this;
  }

  const std::string& file() const { return file_; }
  std::string Source() const;

 private:
  std::string file_;
  std::string macros_;
};

}  // namespace graphopt::opencl
