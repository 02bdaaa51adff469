// Inputs and outputs as the ".pb" files of ONNX's backend tests.
#pragma once

#include <filesystem>
#include <string>

#include "graphopt/ir/status.h"
#include "graphopt/ir/tensor.h"

namespace graphopt {

struct NamedDatum {
  std::string name;
  Datum datum;
};

// The file does not say whether it holds a tensor, a sequence or an optional, so `expected` does.
absl::StatusOr<NamedDatum> ReadDatumFile(const std::filesystem::path& path, const Type& expected);
absl::Status WriteDatumFile(const std::filesystem::path& path, const NamedDatum& named, const Type& type);

}  // namespace graphopt
