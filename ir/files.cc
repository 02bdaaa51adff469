#include "ir/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "absl/cleanup/cleanup.h"

namespace graphopt {
namespace {

absl::Status SystemError(std::string_view action, const std::filesystem::path& path) {
  const int error = errno;
  return {absl::ErrnoToStatusCode(error),
          absl::StrCat("cannot ", action, " ", Quoted(path.string()), ": ", std::generic_category().message(error))};
}

}  // namespace

SharedBytes SharedBytes::Own(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

absl::StatusOr<SharedBytes> ReadFile(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return SystemError("read", path);
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  struct stat facts{};
  if (fstat(descriptor, &facts) != 0) return SystemError("read", path);
  if (S_ISREG(facts.st_mode) && facts.st_size > 0) {
    const auto size = static_cast<size_t>(facts.st_size);
    void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (address == MAP_FAILED) return SystemError("map", path);
    return SharedBytes{
        {static_cast<const char*>(address), size}, {address, [size](void* at) { munmap(at, size); }}, true};
  }
  std::string bytes;
  char buffer[1 << 16];
  for (ssize_t count = 0; (count = read(descriptor, buffer, sizeof buffer)) != 0;) {
    if (count < 0) return SystemError("read", path);
    bytes.append(buffer, count);
  }
  return SharedBytes::Own(std::move(bytes));
}

OutputFile::OutputFile(std::filesystem::path target) : target_(std::move(target)) {
  static std::atomic<int> count = 0;
  std::error_code ignored;
  // Renaming onto a device or a pipe would replace it, and onto a folder it would fail only at the very end.
  if (!std::filesystem::is_other(target_, ignored) && !std::filesystem::is_directory(target_, ignored)) {
    temporary_ = target_.parent_path() / absl::StrCat(".graph-opt-", getpid(), "-", count++, ".tmp");
  }
  file_ = std::fopen((temporary_.empty() ? target_ : temporary_).c_str(), "wbe");
  if (!file_) Fail();
}

OutputFile::~OutputFile() {
  if (file_) std::fclose(file_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::Fail() { status_.Update(SystemError("write", target_)); }

bool OutputFile::Write(std::string_view bytes) {
  if (status_.ok() && !bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) Fail();
  size_ += std::ssize(bytes);
  return status_.ok();
}

absl::Status OutputFile::Flush() {
  if (status_.ok() && std::fflush(file_) != 0) Fail();
  return status_;
}

absl::Status OutputFile::Commit() {
  ABSL_RETURN_IF_ERROR(Flush());
  // A power cut must not leave the old file replaced by one whose bytes never reached the disk.
  if (!temporary_.empty() && access(target_.c_str(), F_OK) == 0 && fsync(fileno(file_)) != 0 && errno != EINVAL) Fail();
  if (status_.ok() && !temporary_.empty() && std::rename(temporary_.c_str(), target_.c_str()) != 0) Fail();
  if (status_.ok()) temporary_.clear();
  return status_;
}

absl::Status WriteFile(const std::filesystem::path& path, std::string_view bytes) {
  OutputFile file(path);
  file.Write(bytes);
  return file.Commit();
}

}  // namespace graphopt
