// NumPy's file format for several arrays.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "graphopt/ir/status.h"
#include "graphopt/ir/tensor.h"

namespace graphopt::cli {

// What numpy.savez or savez_compressed has written. An array is only read when it is asked for, so others that are no
// numbers, such as the names of classes, do no harm. Failures name the file.
absl::StatusOr<std::vector<std::string>> ArraysInNpz(const std::filesystem::path& path);
absl::StatusOr<Tensor> ReadFromNpz(const std::filesystem::path& path, const std::string& array);

}  // namespace graphopt::cli
