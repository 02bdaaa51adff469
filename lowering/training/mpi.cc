#include "graphopt/lowering/mpi.h"

#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <future>
#include <thread>

#include "absl/strings/numbers.h"
#include "ir/support/guard.h"

namespace graphopt {
namespace {

// Open MPI has had this binary interface since version 3. Its handles are the addresses of objects in the library.
class OpenMpi {
 public:
  using Handle = void*;
  static constexpr const char* kFile = "libmpi.so.40";
  static constexpr int kThreadMultiple = 3;
  static inline void* const kInPlace = reinterpret_cast<void*>(1);  // NOLINT(performance-no-int-to-ptr)

  // That of the mpirun which started this process comes first.
  absl::Status Load() {
    const char* folder = std::getenv("OMPI_LIBDIR_LOC");
    const std::filesystem::path beside = std::filesystem::path(folder ? folder : "") / kFile;
    std::error_code error;
    library_ = dlopen(std::filesystem::exists(beside, error) ? beside.c_str() : kFile, RTLD_NOW | RTLD_GLOBAL);
    if (library_ && Object("ompi_mpi_comm_world")) return absl::OkStatus();
    return Invalid("cannot load Open MPI: ", dlerror(), "; put the folder of ", kFile, " in LD_LIBRARY_PATH");
  }

  Handle Object(const char* name) const { return dlsym(library_, name); }

  // The arguments must have the very types of the function's parameters.
  template <typename... Arguments>
  absl::Status Call(const char* name, Arguments... arguments) const {
    const int code = reinterpret_cast<int (*)(Arguments...)>(Object(name))(arguments...);
    return code == 0 ? absl::OkStatus() : absl::UnavailableError(absl::StrCat(name, " failed with code ", code));
  }

 private:
  void* library_ = nullptr;
};

int NumberIn(const char* variable) {
  const char* text = std::getenv(variable);
  int number = 1;
  return text && absl::SimpleAtoi(text, &number) ? std::max(number, 1) : 1;
}

class MpiRanks final : public Ranks {
 public:
  absl::Status Join() {
    ABSL_RETURN_IF_ERROR(mpi_.Load());
    // A thread that waits for other ranks must leave its core to the one that computes.
    setenv("OMPI_MCA_mpi_yield_when_idle", "1", /*replace=*/0);
    int level = 0;
    ABSL_RETURN_IF_ERROR(mpi_.Call("MPI_Init_thread", static_cast<int*>(nullptr), static_cast<char***>(nullptr),
                                   OpenMpi::kThreadMultiple, &level));
    if (level < OpenMpi::kThreadMultiple) return Unsupported("this Open MPI was built without support for threads");
    world_ = mpi_.Object("ompi_mpi_comm_world");
    ABSL_RETURN_IF_ERROR(mpi_.Call("MPI_Comm_rank", world_, &rank_));
    ABSL_RETURN_IF_ERROR(mpi_.Call("MPI_Comm_size", world_, &size_));
    return mpi_.Call("MPI_Comm_dup", world_, &background_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  absl::Status Sum(absl::Span<const Array> arrays) override { return SumOn(world_, arrays); }

  // MPI's own nonblocking calls only get on while the caller is in MPI, so a thread makes blocking ones.
  void StartSum(std::vector<Array> arrays) override {
    last_sum_ = std::async(std::launch::async,
                           [this, arrays = std::move(arrays), before = std::move(last_sum_)]() mutable -> absl::Status {
                             if (before.valid()) ABSL_RETURN_IF_ERROR(before.get());
                             return SumOn(background_, arrays);
                           });
  }

  absl::Status AwaitSums() override { return last_sum_.valid() ? last_sum_.get() : absl::OkStatus(); }

  absl::Status Broadcast(absl::Span<char> bytes) override {
    for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
      const auto count = static_cast<int>(std::min<size_t>(kPieceBytes, bytes.size() - at));
      ABSL_RETURN_IF_ERROR(
          mpi_.Call("MPI_Bcast", static_cast<void*>(&bytes[at]), count, mpi_.Object("ompi_mpi_byte"), 0, world_));
    }
    return absl::OkStatus();
  }

  absl::Status Leave() override {
    ABSL_RETURN_IF_ERROR(mpi_.Call("MPI_Barrier", world_));
    return mpi_.Call("MPI_Finalize");
  }

 private:
  // A sum goes round the ranks in a piece for each. Pieces of this size stay in the cache.
  static constexpr int64_t kPieceBytes = int64_t{512} << 10U;
  // Smaller arrays are copied into one message.
  static constexpr int64_t kLeastBytes = int64_t{256} << 10U;

  absl::Status SumInPlace(OpenMpi::Handle ranks, Array array) const {
    OpenMpi::Handle type = mpi_.Object(array.dtype == DType::kFloat32 ? "ompi_mpi_float" : "ompi_mpi_double");
    const int64_t most = kPieceBytes * std::min(size_, 1024) / ElementSize(array.dtype);
    for (int64_t at = 0; at < array.count; at += most) {
      void* data = static_cast<char*>(array.data) + at * ElementSize(array.dtype);
      ABSL_RETURN_IF_ERROR(mpi_.Call("MPI_Allreduce", OpenMpi::kInPlace, data,
                                     static_cast<int>(std::min(most, array.count - at)), type,
                                     mpi_.Object("ompi_mpi_op_sum"), ranks));
    }
    return absl::OkStatus();
  }

  absl::Status SumOn(OpenMpi::Handle ranks, absl::Span<const Array> arrays) const {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      std::vector<absl::Span<char>> small;
      std::vector<char> message;
      for (const Array& array : arrays) {
        const absl::Span<char> bytes(static_cast<char*>(array.data), array.count * ElementSize(dtype));
        if (array.dtype != dtype || bytes.empty()) continue;
        if (std::ssize(bytes) >= kLeastBytes) {
          ABSL_RETURN_IF_ERROR(SumInPlace(ranks, array));
        } else {
          small.push_back(bytes);
          message.insert(message.end(), bytes.begin(), bytes.end());
        }
      }
      ABSL_RETURN_IF_ERROR(SumInPlace(ranks, {dtype, message.data(), std::ssize(message) / ElementSize(dtype)}));
      for (size_t at = 0; const absl::Span<char> bytes : small) {
        std::memcpy(bytes.data(), &message[at], bytes.size());
        at += bytes.size();
      }
    }
    return absl::OkStatus();
  }

  OpenMpi mpi_;
  // The background has a communicator of its own, so that no small sum waits behind a bucket.
  OpenMpi::Handle world_ = nullptr;
  OpenMpi::Handle background_ = nullptr;
  int rank_ = 0;
  int size_ = 1;
  std::future<absl::Status> last_sum_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Ranks>> JoinMpi() try {
  if (NumberIn("OMPI_COMM_WORLD_SIZE") == 1) {
    // Each copy would train alone, and write the same files.
    if (NumberIn("PMI_SIZE") > 1) return Unsupported("another MPI has started these ranks; use the mpirun of Open MPI");
    return nullptr;
  }
  auto ranks = std::make_shared<MpiRanks>();
  ABSL_RETURN_IF_ERROR(ranks->Join());
  return ranks;
} catch (...) {
  return Caught("join the other ranks");
}

int CoresOfRank() {
  const int share = static_cast<int>(std::thread::hardware_concurrency()) / NumberIn("OMPI_COMM_WORLD_LOCAL_SIZE");
  cpu_set_t allowed;
  return std::max(sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? std::min(share, CPU_COUNT(&allowed)) : share,
                  1);
}

}  // namespace graphopt
