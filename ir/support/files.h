// Reading a whole file, and writing one so that it appears whole or not at all.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>

#include "graphopt/ir/status.h"

namespace graphopt {

// Read-only bytes, and what keeps them alive.
struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
};

// "cannot `action` `path`", with the cause that errno holds.
absl::Status SystemError(std::string_view action, const std::filesystem::path& path);

// Reads a regular file or a pipe of up to 2 GiB, and refuses a device. Failures name the path.
absl::StatusOr<SharedBytes> ReadFile(const std::filesystem::path& path);

// Whether the path leads to a pipe, a device or a descriptor of the process, such as /dev/stdout.
bool IsStream(const std::filesystem::path& path);

// Writes beside the target and renames on Commit. Without a Commit, the target stays as it was.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path target);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  // False once anything has failed; Flush and Commit say what.
  bool Write(std::string_view bytes);
  int64_t size() const { return size_; }
  absl::Status Flush();
  // Also waits until the bytes are on the disk. Commit does so if it replaces a file.
  absl::Status Sync();
  // Writing may go on afterwards, to the file under its final name.
  absl::Status Commit();

 private:
  void Fail();
  int OpenBeside();

  std::filesystem::path target_;
  // Where the file waits for its Commit, from the time that it has a name.
  std::filesystem::path temporary_;
  bool is_in_place_ = false;
  bool replaces_ = false;
  std::FILE* file_ = nullptr;
  int64_t size_ = 0;
  absl::Status status_;
};

absl::Status WriteFile(const std::filesystem::path& path, std::string_view bytes);

}  // namespace graphopt
