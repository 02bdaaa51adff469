// The external data of one model, or of a series of dumps.
#pragma once

#include <filesystem>
#include <map>

#include "graphopt/ir/model.h"
#include "ir/support/files.h"

namespace graphopt {

// Stores each tensor once, however many models refer to it. The file is only made when there is something to store.
class WeightFile {
 public:
  struct Place {
    int64_t offset;
    int64_t length;
  };

  explicit WeightFile(std::filesystem::path path) : path_(std::move(path)) {}

  // What a model in the same folder calls it.
  std::string location() const { return path_.filename().string(); }
  Place Store(const Tensor& tensor);
  absl::Status Sync() { return file_ ? file_->Sync() : absl::OkStatus(); }
  absl::Status Commit() { return file_ ? file_->Commit() : absl::OkStatus(); }

 private:
  std::filesystem::path path_;
  std::optional<OutputFile> file_;
  int64_t padding_ = 0;
  // The tensors are kept so that no other takes their identity.
  std::map<const void*, std::pair<Tensor, Place>> stored_;
};

// The text of `model`, with its large weights in `weights`, or left out for null. Unlike ModelToText it does not fail
// on a node that the model's opset lacks, so it serves at every stage of lowering.
absl::StatusOr<std::string> DumpText(const Model& model, WeightFile* weights);

}  // namespace graphopt
