// Finds the array of each input among a user's .npy and .npz files.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "graphopt/ir/model.h"

namespace graphopt::cli {

struct ArrayFile {
  std::filesystem::path path;
  // Within an .npz file.
  std::string member;

  absl::StatusOr<Tensor> Read() const;
  // Such as `"x.npy"` or `"x" in "data.npz"`.
  std::string Describe() const;
};

// `place` is an .npz file, or a folder of .npy and .npz files. An array goes by the name of its input, in which a / may
// be written _. One that was saved without a name goes by that of its file if it is alone there, and else by its
// position. There is an entry for each input, and nothing in it if the input's default is to be used.
absl::StatusOr<std::vector<std::optional<ArrayFile>>> FindArrayFiles(const Model& model,
                                                                     const std::filesystem::path& place);

}  // namespace graphopt::cli
