#include "ir/files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"

namespace graphopt {
namespace {

absl::Status SystemError(std::string_view action, const std::filesystem::path& path) {
  const int error = errno;
  return {absl::ErrnoToStatusCode(error),
          absl::StrCat("cannot ", action, " ", Quoted(path.string()), ": ", std::generic_category().message(error))};
}

// Opening a named pipe would wait for ever if nothing is going to write to it, so it is opened without waiting.
absl::StatusOr<SharedBytes> ReadStream(int descriptor, const std::filesystem::path& path) {
  constexpr int kMillisecondsForWriter = 2000;
  constexpr size_t kMostBytes = INT32_MAX;
  pollfd event{descriptor, POLLIN};
  poll(&event, 1, kMillisecondsForWriter);
  fcntl(descriptor, F_SETFL, 0);
  std::string bytes;
  char buffer[1 << 16];
  for (ssize_t count = 0; (count = read(descriptor, buffer, sizeof buffer)) != 0;) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemError("read", path);
    if (bytes.size() + count > kMostBytes)
      return Invalid(Quoted(path.string()), " gives over 2 GiB; save it to a file");
    bytes.append(buffer, count);
  }
  return SharedBytes::Own(std::move(bytes));
}

// Renaming onto a device or a pipe would replace it, and onto a folder it would fail only at the very end. The likes of
// /dev/stdout are links to whatever the process has open.
bool MustBeWrittenInPlace(const std::filesystem::path& target) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (fs::is_other(target, error) || fs::is_directory(target, error)) return true;
  if (!fs::is_symlink(target, error)) return false;
  const std::string folder = fs::canonical(fs::absolute(target, error).parent_path(), error).string();
  return folder == "/dev" || folder.starts_with("/proc/");
}

// Calls `make` on new names beside `target` until it succeeds or fails for another reason than that one is taken.
// Returns the name, which is empty after a failure.
std::filesystem::path MakeBeside(const std::filesystem::path& target, absl::FunctionRef<bool(const char*)> make) {
  static std::atomic<int> count = 0;
  while (true) {
    std::filesystem::path path = target.parent_path() / absl::StrCat(".graph-opt-", getpid(), "-", count++, ".tmp");
    if (make(path.c_str())) return path;
    if (errno != EEXIST) return {};
  }
}

std::string PathOf(int descriptor) { return absl::StrCat("/proc/self/fd/", descriptor); }

}  // namespace

SharedBytes SharedBytes::Own(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

absl::StatusOr<SharedBytes> ReadFile(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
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
  if (S_ISCHR(facts.st_mode) || S_ISBLK(facts.st_mode))
    return Invalid(Quoted(path.string()), " is a device, not a file");
  return ReadStream(descriptor, path);
}

OutputFile::OutputFile(std::filesystem::path target)
    : target_(std::move(target)), is_in_place_(MustBeWrittenInPlace(target_)) {
  const int descriptor = is_in_place_ ? open(target_.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC) : OpenBeside();
  if (descriptor >= 0) file_ = fdopen(descriptor, "wb");
  if (!file_) Fail();
  if (!file_ && descriptor >= 0) close(descriptor);
}

// A file without a name goes away with the process, however that ends. Not every file system has those.
int OutputFile::OpenBeside() {
  constexpr mode_t kPermissions = 0666;
  const std::filesystem::path folder = target_.parent_path() / ".";
  if (access("/proc/self/fd", X_OK) == 0) {
    const int nameless = open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, kPermissions);
    if (nameless >= 0) return nameless;
  }
  int descriptor = -1;
  temporary_ = MakeBeside(target_, [&](const char* path) {
    descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kPermissions);
    return descriptor >= 0;
  });
  return descriptor;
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

absl::Status OutputFile::Sync() {
  if (Flush().ok() && fsync(fileno(file_)) != 0 && errno != EINVAL) Fail();
  return status_;
}

absl::Status OutputFile::Commit() {
  if (!Flush().ok() || is_in_place_) return status_;
  if (struct stat old{}; stat(target_.c_str(), &old) == 0) {
    // A private file stays private.
    fchmod(fileno(file_), old.st_mode & ACCESSPERMS);
    // A power cut must not leave the old file replaced by one whose bytes never reached the disk.
    ABSL_RETURN_IF_ERROR(Sync());
  }
  if (temporary_.empty()) {
    const std::string self = PathOf(fileno(file_));
    temporary_ = MakeBeside(target_, [&](const char* path) {
      return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
    });
  }
  if (temporary_.empty() || std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    Fail();
    return status_;
  }
  temporary_.clear();
  is_in_place_ = true;
  return status_;
}

absl::Status WriteFile(const std::filesystem::path& path, std::string_view bytes) {
  OutputFile file(path);
  file.Write(bytes);
  return file.Commit();
}

}  // namespace graphopt
