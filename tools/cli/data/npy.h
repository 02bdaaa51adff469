// NumPy's file format for one array.
#pragma once

#include <filesystem>

#include "graphopt/ir/status.h"
#include "graphopt/ir/tensor.h"

namespace graphopt::cli {

// Reads booleans and numbers, in either byte order and in C or Fortran order. Failures name the file.
absl::StatusOr<Tensor> ReadNpy(const std::filesystem::path& path);
// The same from the bytes of a file.
absl::StatusOr<Tensor> ParseNpy(std::string_view bytes);

}  // namespace graphopt::cli
