// Folders in the layout of ONNX's backend tests: model.onnx beside test_data_set_N/{input,output}_K.pb.
#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "graphopt/ir/model.h"

namespace graphopt {

// The folders at or below `root` that hold a model.onnx, sorted.
std::vector<std::filesystem::path> FindCases(const std::filesystem::path& root);
std::vector<std::filesystem::path> FindDataSets(const std::filesystem::path& test_case);

// By input name. A file goes to the input that it names, else by its position among the inputs without a default.
absl::StatusOr<std::map<std::string, Datum>> ReadInputFiles(const std::filesystem::path& folder, const Model& model);

// One datum for each input of `model`, from `given` or else its default.
absl::StatusOr<std::vector<Datum>> OrderInputs(const Model& model, const std::map<std::string, Datum>& given);

absl::StatusOr<std::vector<Datum>> ReadOutputFiles(const std::filesystem::path& folder, const Model& model);
// Both writers create the folder.
absl::Status WriteInputFiles(const std::filesystem::path& folder, const Model& model, absl::Span<const Datum> inputs);
absl::Status WriteOutputFiles(const std::filesystem::path& folder, const Model& model, absl::Span<const Datum> outputs);

}  // namespace graphopt
