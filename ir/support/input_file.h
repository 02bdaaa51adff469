// Reads a file piece by piece, long after it was opened. It is not mapped, since a mapping shows whatever another
// program writes to the file, and ends the process if that shortens it.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>

#include "graphopt/ir/status.h"
#include "graphopt/ir/tensor.h"

namespace graphopt {

// The bytes that a file had can no longer be read. Guarded makes it a status of kUnavailable.
class LostFile : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The bytes that a file had when it was opened. Renaming, replacing or deleting it does no harm.
class InputFile : public std::enable_shared_from_this<InputFile> {
 public:
  // Reads a small file, or a pipe of up to 2 GiB, at once, and refuses a device. Failures name the path.
  static absl::StatusOr<std::shared_ptr<const InputFile>> Open(const std::filesystem::path& path);
  static std::shared_ptr<const InputFile> Holding(std::string bytes);

  InputFile() = default;
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  int64_t size() const { return is_held_ ? std::ssize(held_) : facts_.st_size; }
  // Fewer than `count` at the end of the file. Throws LostFile if the file has been written to.
  std::string Read(int64_t offset, int64_t count) const;
  // The elements at `offset`, which are read, in the same way, only when they are needed.
  Tensor Elements(DType dtype, Sizes sizes, int64_t offset) const;

 private:
  void ReadInto(int64_t offset, absl::Span<char> out) const;
  bool IsUnchanged(int descriptor) const;

  bool is_held_ = false;
  std::string held_;
  std::filesystem::path path_;
  // Absolute and without links, so that it holds wherever the process goes.
  std::filesystem::path real_path_;
  // Negative if the process is short of descriptors, and each read opens the file anew.
  int descriptor_ = -1;
  struct stat facts_{};
};

}  // namespace graphopt
