// The OpenCL C files of the folder cl/, which are embedded in the library, and the programs made of them.
#pragma once

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace graphopt::opencl {

// The text of a file there; empty if there is none of this name.
std::string_view EmbeddedFile(std::string_view name);

// Each distinct one is built once for a device, which takes long. So sizes are passed as arguments, and only what a
// compiler must know is defined here.
class Program {
 public:
  // The name of a file in cl/. Its lines of the form `#include "name.cl"` stand for other files there.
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
