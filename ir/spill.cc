#include "ir/spill.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "absl/cleanup/cleanup.h"

namespace graphopt {
namespace {

constexpr int64_t kShareOfMemory = int64_t{128} << 20U;
// A process may have only some 65,000 mappings.
constexpr int64_t kSmallestSpilled = int64_t{256} << 10U;

std::atomic<int64_t>& BytesKept() {
  static std::atomic<int64_t> bytes = 0;
  return bytes;
}

Tensor Counted(const Tensor& tensor) {
  BytesKept() += tensor.num_bytes();
  const std::shared_ptr<const void> owner(tensor.data(), [tensor](const void*) { BytesKept() -= tensor.num_bytes(); });
  return Tensor::Borrow(tensor.dtype(), tensor.sizes(), tensor.data(), owner);
}

std::optional<Tensor> Spilled(const Tensor& tensor) {
  std::error_code error;
  std::string path = (std::filesystem::temp_directory_path(error) / "graph-opt-XXXXXX").string();
  const int descriptor = error ? -1 : mkstemp(path.data());
  if (descriptor < 0) return std::nullopt;
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  unlink(path.c_str());
  const bool written = tensor.ForEachChunk(
      [&](std::string_view chunk) { return write(descriptor, chunk.data(), chunk.size()) == std::ssize(chunk); });
  const auto size = static_cast<size_t>(tensor.num_bytes());
  void* address = written ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : MAP_FAILED;
  if (address == MAP_FAILED) return std::nullopt;
  return Tensor::Mapped(tensor.dtype(), tensor.sizes(), address, {address, [size](void* at) { munmap(at, size); }});
}

}  // namespace

Tensor KeepOrSpill(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString || tensor.is_splat() || tensor.num_bytes() < kSmallestSpilled) return tensor;
  if (BytesKept() + tensor.num_bytes() <= kShareOfMemory) return Counted(tensor);
  return Spilled(tensor).value_or(tensor);
}

void ReleasePages(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString && !tensor.is_splat())
    tensor.ForEachChunk([](std::string_view) { return true; });
}

}  // namespace graphopt
