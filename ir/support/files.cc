#include "ir/support/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "ir/support/input_file.h"

namespace graphopt {
namespace {

namespace fs = std::filesystem;

// Renaming onto a stream would replace it, and onto a folder it would fail only at the very end.
bool MustBeWrittenInPlace(const fs::path& target) {
  std::error_code error;
  return IsStream(target) || fs::is_directory(target, error);
}

// Opening a descriptor's file anew would start it over, although the shell may have asked to append, and a socket
// cannot be opened at all.
int OpenInPlace(const fs::path& target) {
  std::error_code error;
  const fs::path link = target.parent_path() == "/dev" ? fs::read_symlink(target, error) : target;
  const bool is_own = link.parent_path() == "/dev/fd" || link.parent_path() == "/proc/self/fd";
  if (int own = 0; is_own && absl::SimpleAtoi(link.filename().string(), &own)) return fcntl(own, F_DUPFD_CLOEXEC, 0);
  return open(target.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC);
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

absl::Status SystemError(std::string_view action, const std::filesystem::path& path) {
  const int error = errno;
  return {absl::ErrnoToStatusCode(error),
          absl::StrCat("cannot ", action, " ", Quoted(path.string()), ": ", std::generic_category().message(error))};
}

absl::StatusOr<SharedBytes> ReadFile(const std::filesystem::path& path) try {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const InputFile> file, InputFile::Open(path));
  const auto bytes = std::make_shared<const std::string>(file->Read(0, file->size()));
  return SharedBytes{*bytes, bytes};
} catch (const LostFile& error) {
  return absl::UnavailableError(error.what());
}

// The likes of /dev/stdout are links to whatever the process has open.
bool IsStream(const std::filesystem::path& path) {
  std::error_code error;
  if (fs::is_other(path, error)) return true;
  if (!fs::is_symlink(path, error)) return false;
  const std::string folder = fs::canonical(fs::absolute(path, error).parent_path(), error).string();
  return folder == "/dev" || folder.starts_with("/proc/");
}

OutputFile::OutputFile(std::filesystem::path target)
    : target_(std::move(target)),
      is_in_place_(MustBeWrittenInPlace(target_)),
      replaces_(!is_in_place_ && access(target_.c_str(), F_OK) == 0) {
  const int descriptor = is_in_place_ ? OpenInPlace(target_) : OpenBeside();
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
  // Commit will wait for the disk, which may as well start now.
  constexpr int64_t kBytesPerStart = int64_t{4} << 20U;
  if (status_.ok() && replaces_ && size_ / kBytesPerStart != (size_ + std::ssize(bytes)) / kBytesPerStart)
    sync_file_range(fileno(file_), 0, 0, SYNC_FILE_RANGE_WRITE);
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
