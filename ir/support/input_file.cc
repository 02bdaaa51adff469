#include "ir/support/input_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "ir/support/files.h"

namespace graphopt {
namespace {

constexpr int64_t kLargestHeld = int64_t{256} << 10U;

std::chrono::nanoseconds TimeOf(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// Opening a named pipe would wait for ever if nothing is going to write to it.
int OpenWithoutWaiting(const std::filesystem::path& path) {
  return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

absl::StatusOr<std::string> ReadStream(int descriptor, const std::filesystem::path& path) {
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
  return bytes;
}

// Two writes within one tick of the file system's clock leave the same stamp, so the stamp of a file that has just been
// written says nothing until that tick is over. Stamps without a fraction may be two seconds apart.
void AwaitNextTick(const struct stat& facts) {
  using std::chrono::nanoseconds;
  const nanoseconds tick = std::chrono::milliseconds(facts.st_ctim.tv_nsec == 0 ? 2020 : 20);
  const nanoseconds age = std::chrono::system_clock::now().time_since_epoch() - TimeOf(facts.st_ctim);
  std::this_thread::sleep_for(std::min(tick - age, tick));
}

// A model may have a file for each of its thousands of tensors, and the program around it needs descriptors too.
bool CanSpare(int descriptor) {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 && std::cmp_less(descriptor, limit.rlim_cur / 2);
}

bool IsSameFile(const struct stat& a, const struct stat& b) { return a.st_dev == b.st_dev && a.st_ino == b.st_ino; }

}  // namespace

absl::StatusOr<std::shared_ptr<const InputFile>> InputFile::Open(const std::filesystem::path& path) try {
  auto file = std::make_shared<InputFile>();
  file->path_ = path;
  file->descriptor_ = OpenWithoutWaiting(path);
  if (file->descriptor_ < 0 || fstat(file->descriptor_, &file->facts_) != 0) return SystemError("read", path);
  const mode_t mode = file->facts_.st_mode;
  if (S_ISCHR(mode) || S_ISBLK(mode)) return Invalid(Quoted(path.string()), " is a device, not a file");
  if (!S_ISREG(mode) || file->size() == 0) {
    ABSL_ASSIGN_OR_RETURN(std::string bytes, ReadStream(file->descriptor_, path));
    return Holding(std::move(bytes));
  }
  std::error_code error;
  file->real_path_ = std::filesystem::canonical(path, error);
  if (file->size() <= kLargestHeld) return Holding(file->Read(0, file->size()));
  AwaitNextTick(file->facts_);
  if (!error && !CanSpare(file->descriptor_)) close(std::exchange(file->descriptor_, -1));
  return file;
} catch (const LostFile& error) {
  return absl::UnavailableError(error.what());
}

std::shared_ptr<const InputFile> InputFile::Holding(std::string bytes) {
  auto file = std::make_shared<InputFile>();
  file->is_held_ = true;
  file->held_ = std::move(bytes);
  return file;
}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

// A copy may bring its own time of modification along, but nobody can set the time of the last change. That also moves
// when the file loses its name, which leaves its bytes as they are.
bool InputFile::IsUnchanged(int descriptor) const {
  struct stat now{};
  if (fstat(descriptor, &now) != 0 || !IsSameFile(now, facts_)) return false;
  if (now.st_size != facts_.st_size || TimeOf(now.st_mtim) != TimeOf(facts_.st_mtim)) return false;
  if (TimeOf(now.st_ctim) == TimeOf(facts_.st_ctim)) return true;
  struct stat named{};
  return !real_path_.empty() && (stat(real_path_.c_str(), &named) != 0 || !IsSameFile(named, facts_));
}

void InputFile::ReadInto(int64_t offset, absl::Span<char> out) const {
  const int descriptor = descriptor_ >= 0 ? descriptor_ : OpenWithoutWaiting(real_path_);
  if (descriptor < 0) throw LostFile(std::string(SystemError("read", path_).message()));
  const absl::Cleanup closer = [&] {
    if (descriptor != descriptor_) close(descriptor);
  };
  for (ssize_t count = 0; !out.empty() && (count = pread(descriptor, out.data(), out.size(), offset)) != 0;) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw LostFile(std::string(SystemError("read", path_).message()));
    out.remove_prefix(count);
    offset += count;
  }
  // A write stamps the file before it alters a byte, so a look afterwards vouches for all that was read.
  if (!out.empty() || !IsUnchanged(descriptor)) {
    throw LostFile(absl::StrCat(Quoted(path_.string()), " has changed since it was opened; load it again, and ",
                                "replace a file that is in use only by renaming another onto it"));
  }
}

std::string InputFile::Read(int64_t offset, int64_t count) const {
  if (is_held_) return held_.substr(offset, count);
  std::string bytes(std::min(count, size() - offset), '\0');
  ReadInto(offset, absl::MakeSpan(bytes));
  return bytes;
}

Tensor InputFile::Elements(DType dtype, Sizes sizes, int64_t offset) const {
  if (is_held_) return Tensor::Borrow(dtype, std::move(sizes), held_.data() + offset, shared_from_this());
  return Tensor::Lazy(dtype, std::move(sizes), [file = shared_from_this(), offset](int64_t at, absl::Span<char> out) {
    file->ReadInto(offset + at, out);
  });
}

}  // namespace graphopt
