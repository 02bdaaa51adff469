// What only `optimize` is told.
#pragma once

#include <optional>
#include <string>

#include "graphopt/ir/onnx.h"
#include "graphopt/passes/surgery.h"

namespace graphopt::cli {

struct OptimizeOptions {
  std::string input;
  std::string output;
  bool verify = false;
  bool float32 = false;
  bool float16 = false;
  Float16Options narrowing;
  SaveOptions save;
  // Constants of more bytes than this, all together, are saved as external data.
  std::optional<int64_t> most_inline_bytes;
};

}  // namespace graphopt::cli
